//go:build cluster

package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func (c rollCluster) scaleIn(instance string) {
	_, err := c.AWS.Inside.AutoScaling.TerminateInstanceInAutoScalingGroup(c.T.Context(), &autoscaling.TerminateInstanceInAutoScalingGroupInput{
		InstanceId: &instance, ShouldDecrementDesiredCapacity: new(true),
	})
	c.Must(err)
}

// stoppedAfterASurge leaves the first node detached and in service beside a healthy replacement.
func stoppedAfterASurge(t *testing.T, size int) (c rollCluster, node string) {
	c, o := migrating(t, size, lab.Containerd), migration(autoScaling)
	o.Drain.Timeout = labtest.Brief
	c.Gateway.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/eviction") {
			lab.Refuse(w, http.StatusTooManyRequests, metav1.StatusReasonTooManyRequests)
			return
		}
		next.ServeHTTP(w, r)
	})
	node = c.NodeNames()[0]
	require.ErrorContains(t, c.ApplyRoll(o), "Cannot drain node "+node)
	c.Gateway.Reset()
	return c, node
}

func TestNoEditTakesAnotherNodeBeforeAFailedGatePasses(t *testing.T) {
	for want, image := range map[string]lab.Image{"is not Ready": lab.Broken, "is out of date too": lab.Docker} {
		t.Run(want, func(t *testing.T) {
			c, o := migrating(t, 3, image), migration(autoScaling).WithoutSurge()
			c.FailAt(o, want)

			otherSelector, otherCriteria, otherMethod := o, o, migration(external)
			otherSelector.Selector = labels.Set{corev1.LabelHostname: c.NodeNames()[0]}
			otherCriteria.Criteria = []selection.Criterion{selection.TemplateDrift{}}
			for _, edited := range []labtest.Roll{otherSelector, otherCriteria, otherMethod} {
				require.Contains(t, c.FailAt(edited, want), "set accept_failure = [\""+c.status(o).Records[0].ID)
				c.requireInstances(4, 3)
			}
			c.RequireOneHeld()
		})
	}
}

func TestARolloutWithNothingToDoLeavesANodeThatAnotherBegan(t *testing.T) {
	c, node := stoppedAfterASurge(t, 1)
	constraint, err := cri.ParseConstraint(">= 1.30")
	require.NoError(t, err)
	bystander := labtest.RollBy(autoScaling, selection.KubeletVersion{Want: constraint})

	require.NoError(t, c.ApplyRoll(bystander))
	require.Contains(t, c.NodeNames(), node)
	require.Zero(t, c.Evictions())
	status := c.status(bystander)
	require.Empty(t, status.Pending())
	require.Equal(t, rollout.Leave, status.Records[0].Intent)

	bystander.AcceptFailures = []string{status.Records[0].ID}
	require.NoError(t, c.ApplyRoll(bystander))
	require.NotContains(t, c.NodeNames(), node)
	require.Empty(t, c.status(bystander).Records)
	c.requireInstances(2, 1)
}

func TestARollThatIsFinishedUnderANewSelectorLeavesNoRecord(t *testing.T) {
	c, _ := stoppedAfterASurge(t, 2)
	o := migration(autoScaling)
	o.Selector = labels.Set{lab.GroupLabel: workers}
	require.NoError(t, c.ApplyRoll(o))
	c.requireMigrated(migration(autoScaling), 2)
	c.requireInstances(4, 2)
}

func TestACanaryThatGotNoReplacementProvesNothing(t *testing.T) {
	c, o := migrating(t, 4, lab.Broken), migration(autoScaling).WithoutSurge()
	o.MaxUnavailable = new(intstr.FromInt32(3))
	var once sync.Once
	c.AWS.Intercept(func(call *awsproxy.Call, next awsproxy.Handler) awsproxy.Reply {
		if call.Action == "TerminateInstanceInAutoScalingGroup" { // as if the autoscaler had lowered the desired size just then
			once.Do(func() { call.Form.Set("ShouldDecrementDesiredCapacity", "true") })
		}
		return next(call)
	})
	c.FailAt(o, "is not Ready")
	require.Equal(t, map[string]int{lab.Docker.Runtime: 2, lab.Broken.Runtime: 1}, c.Runtimes())
}

func TestAFailedReplacementThatIsScaledInPassesNoGateUntilItsCauseChanges(t *testing.T) {
	c, o := migrating(t, 3, lab.Broken), migration(autoScaling).WithoutSurge()
	c.FailAt(o, "is not Ready")
	c.scaleIn(c.instanceOf(c.NodeNames()[2]))
	c.FailAt(o, "was removed, and no node has passed in its place")
	c.requireInstances(4, 2)

	c.Must(c.SetImage(t.Context(), workers, lab.Containerd))
	require.NoError(t, c.ApplyRoll(o))
	c.requireMigrated(o, 2)
}

func TestANodeThatRegistersAgainIsDrainedBeforeItsInstanceIsTerminated(t *testing.T) {
	c, node := stoppedAfterASurge(t, 1)
	old := c.Node(node)
	c.Must(c.Nodes.Remove(t.Context(), node))
	c.Must(c.Nodes.Add(t.Context(), lab.Machine{Name: node, Image: lab.Docker, ProviderID: old.Spec.ProviderID}))
	watcher := c.Watch(labtest.Promises{DrainFirst: true})

	require.NoError(t, c.ApplyRoll(migration(autoScaling)))
	require.Positive(t, c.Evictions())
	c.requireInstances(2, 1)
	watcher.Kept()
}

func TestARunWithoutAWSGoesByTheNodesOfAnotherRunsRecord(t *testing.T) {
	c, o := migrating(t, 2, lab.Broken), migration(autoScaling).WithoutSurge()
	c.FailAt(o, "is not Ready")
	other := migration(external)
	other.GateTimeout = labtest.Brief
	engine := c.Engine(other)
	engine.Methods = func(context.Context, string) (rollout.Method, error) { return nil, errors.New("find a region") }
	require.ErrorContains(t, c.RunEngine(t.Context(), engine, rollout.AnyNode), "is not Ready: container runtime is down")

	c.scaleIn(c.instanceOf(c.NodeNames()[1]))
	c.Eventually("the replacement is gone", func() bool { return len(c.AllNodes()) == 1 })
	require.ErrorContains(t, c.RunEngine(t.Context(), engine, rollout.AnyNode), "cannot be found without the method auto_scaling")
}

func TestANodeThatWasUpgradedBetweenTwoRunsIsStillSoaked(t *testing.T) {
	c, o := onMetal(t, "a", "b"), migration(external)
	o.Gates, o.Selector = []gate.Definition{gate.Soak(time.Second)}, labels.Set{corev1.LabelHostname: "a"}
	c.FailAt(o, "is still out of date")
	c.Must(c.Nodes.Change(t.Context(), "a", func(m *lab.Machine) { m.Image = lab.Containerd }))
	require.NoError(t, c.ApplyRoll(o))
	require.True(t, c.announced("Soaking", "a"))
}

func TestProtectionThatIsAddedLaterIsHonoured(t *testing.T) {
	for want, protect := range map[string]func(c rollCluster, node string){
		"has the annotation karpenter.sh/do-not-disrupt": func(c rollCluster, node string) {
			c.EditNode(node, func(node *corev1.Node) {
				metav1.SetMetaDataAnnotation(&node.ObjectMeta, "karpenter.sh/do-not-disrupt", "true")
			})
		},
		"has termination protection": func(c rollCluster, node string) {
			_, err := c.AWS.Inside.EC2.ModifyInstanceAttribute(c.T.Context(), &ec2.ModifyInstanceAttributeInput{
				InstanceId: new(c.instanceOf(node)), DisableApiTermination: &ec2types.AttributeBooleanValue{Value: new(true)},
			})
			c.Must(err)
		},
	} {
		t.Run(want+" on a stopped roll", func(t *testing.T) {
			c, node := stoppedAfterASurge(t, 1)
			protect(c, node)
			require.ErrorContains(t, c.ApplyRoll(migration(autoScaling)), want)
			require.Zero(t, c.Evictions())
			c.requireInstances(2, 2)
		})
		t.Run(want+" during the drain", func(t *testing.T) {
			c := migrating(t, 2, lab.Containerd)
			node := c.NodeNames()[0]
			c.BeforeEviction(func() { protect(c, node) })
			require.ErrorContains(t, c.ApplyRoll(migration(autoScaling).WithoutSurge()), want)
			c.requireInstances(2, 2)
			c.RequireUnmarked()
		})
	}
}

func TestAnInterruptDuringAGateIsNoFailure(t *testing.T) {
	c, o := migrating(t, 1, lab.Broken), migration(autoScaling)
	err := c.runUntil(o, "the replacement has joined", func() bool { return len(c.AllNodes()) == 2 })
	require.ErrorContains(t, err, "was interrupted")
	require.NotContains(t, err.Error(), "accept_failure")
	require.Zero(t, c.status(o).Records[0].Failure)

	c.Must(c.Nodes.Change(t.Context(), c.NodeNames()[1], func(m *lab.Machine) { m.Image = lab.Containerd }))
	require.NoError(t, c.ApplyRoll(o))
	c.requireInstances(2, 1)
}

func TestARevertRepairsTheReplacementAndLeavesNoInstanceDetached(t *testing.T) {
	c, o := migrating(t, 2, lab.Broken), migration(autoScaling)
	c.FailAt(o, "is not Ready")

	c.Must(c.SetImage(t.Context(), workers, lab.Docker))
	_, err := labtest.ApplyDaemonSet(t.Context(), c.Kube, awsNode, daemonset.Spec{Strategy: appsv1.OnDeleteDaemonSetStrategyType, Runtime: cri.Docker})
	c.Must(err)
	o.Criteria = []selection.Criterion{selection.Runtime{Want: cri.Docker}}
	require.True(t, c.status(o).Records[0].Repair)
	require.NoError(t, c.ApplyRoll(o))
	require.Equal(t, map[string]int{lab.Docker.Runtime: 2}, c.Runtimes())
	require.Empty(t, c.status(o).Records)
	c.requireInstances(4, 2)
}

func TestARecordOfALaterFormatIsRefusedByName(t *testing.T) {
	c, o := onMetal(t, "a"), migration(external)
	c.Install("---\n" + fmt.Sprintf(
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: kube-system}, data: {node.a-abcdef: '{"format": 3}'}}`,
		record.ConfigMap))
	c.Gateway.Reset()
	require.ErrorContains(t, c.ApplyRoll(o), "Record a-abcdef in ConfigMap kube-system/kubecycle-rollout has format 3, and this release reads up to 2")
	require.Empty(t, c.Changes())
}

func TestTheStopAnnotationEndsARollAfterTheNodeInFlight(t *testing.T) {
	c, o := onMetal(t, "a", "b", "c"), migration(external)
	annotate := func(value string) {
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"kubecycle.io/stop":%s}}}`, value)
		_, err := c.Kube.CoordinationV1().Leases("kube-system").Patch(t.Context(), "kubecycle", "application/merge-patch+json", patch, metav1.PatchOptions{})
		c.Must(err)
	}
	var once sync.Once
	c.WhenDrained(func(ctx context.Context, node string) error {
		once.Do(func() {
			annotate(`"paged"`)
			c.Gateway.Reset()
			c.Eventually("the Lease has been renewed twice", func() bool { return strings.Count(fmt.Sprint(c.Gateway.Writes()), "/leases/") > 2 })
		})
		return c.replaceWith(lab.Containerd)(ctx, node)
	})
	for range 2 {
		require.ErrorContains(t, c.ApplyRoll(o), `has the annotation kubecycle.io/stop="paged"`)
		require.Equal(t, []string{"a-new", "b", "c"}, c.NodeNames())
		require.Empty(t, c.status(o).Records)
		c.RequireUnmarked()
	}
	annotate("null")
	require.NoError(t, c.ApplyRoll(o))
	c.requireMigrated(o, 3)
}
