package rollout

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/check"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/schedule"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
)

func TestTheMostRecordsAndTheirWorkloadsFitTheirConfigMap(t *testing.T) {
	baseline := &record.Baseline{
		NeverReady: slices.Repeat([]string{"0123abcd"}, 5000), Crashing: slices.Repeat([]string{strings.Repeat("c", 90)}, mostCrashing),
	}
	daemons := health.ReadyDaemons{}
	for i := range 25 {
		daemons[fmt.Sprint("kube-system/a-daemonset-name-", i)] = 10
	}
	for _, checks := range []int{0, 1, 20} {
		r := Spec{WaitFor: []types.NamespacedName{{Namespace: "kube-system", Name: "aws-node"}}}
		for i := range checks {
			job := &check.Job{Command: []string{strings.Repeat(`"`, check.LongestText)}}
			r.Gates = append(r.Gates, gate.UserCheck(check.Check{Name: fmt.Sprint(i), Job: job}))
		}
		size, widest := 0, r.mostRecords()
		require.Equal(t, checks == 0, widest == schedule.MostInFlight)
		for i := range widest {
			name := fmt.Sprintf("ip-10-100-100-%d.eu-west-1.compute.internal", i)
			ref := record.Ref{NodeRef: kube.NodeRef{Name: name, UID: uuid.NewUUID()}, Machine: "i-0123456789abcdef0"}
			open := record.Record{
				Format: record.Format, ID: record.NewID(ref, ""), Ref: ref, Replacement: ref, Method: "auto_scaling", Pool: strings.Repeat("p", 64), Stage: record.Verify,
				Since: record.Watermark{UIDs: make([]types.UID, 10)}, Data: fmt.Appendf(nil, "%q", strings.Repeat("d", 300)),
				Gates: r.definitions(), Daemons: daemons,
			}
			if i == 0 {
				open.Baseline = baseline
			}
			for j := range open.Since.UIDs {
				open.Since.UIDs[j] = uuid.NewUUID()
			}
			for range step.MostWorkloads / widest {
				open.Workloads = append(open.Workloads,
					drain.Workload{Kind: "StatefulSet", Namespace: strings.Repeat("n", 25), Name: strings.Repeat("w", 40), Ready: 100})
			}
			text, err := json.Marshal(open)
			require.NoError(t, err)
			size += len(open.Key()) + len(text)
		}
		require.Less(t, size, corev1.MaxSecretSize, checks)
	}
}

func TestWhichKubeletVersionsAnAPIServerAllows(t *testing.T) {
	const allowed, tooNew, tooOld = "", "Upgrade the control plane first", "Ask for a later version"
	for _, test := range []struct{ wanted, server, remedy string }{
		{">= 1.34", "v1.34.3-eks-abc", allowed}, {">= 1.35", "v1.34.3", tooNew}, {">= 1.34.9", "v1.34.3", allowed}, {"1.31", "v1.34.3", allowed},
		{"< 1.31", "v1.34.3", tooOld}, {"1.24", "v1.27.0", tooOld}, {"1.25", "v1.28.0", allowed},
	} {
		wanted, err := cri.ParseConstraint(test.wanted)
		require.NoError(t, err)
		if err := versionSkew(wanted, version.MustParseGeneric(test.server)).Err(); test.remedy == allowed {
			require.NoError(t, err, test)
		} else {
			require.ErrorContains(t, err, test.remedy, test)
		}
	}
}

func TestThePlanForeseesTheGroupsThatGoSideBySide(t *testing.T) {
	r := runWith(1, 0, "a1", "a2", "b1", "c1")
	r.MaxParallelGroups = 2
	request := r.requestForAll(r.roll, &Plan{Status: r.status, Nodes: r.queue}, nil)
	var turns []string
	for _, turn := range request.Turns {
		turns = append(turns, "")
		for _, node := range turn {
			turns[len(turns)-1] += node.Name
		}
	}
	require.Equal(t, []string{"a1b1", "a2", "c1"}, turns)
	require.Equal(t, 2, request.Window)
}
