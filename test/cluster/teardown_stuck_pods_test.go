//go:build cluster

package cluster_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/teardown"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func withInPod(manifest, spec string) string {
	return strings.Replace(manifest, "      containers:", "      "+spec+"\n      containers:", 1)
}

func TestTheClientsOfAShareStopBeforeItsServer(t *testing.T) {
	p := newProd(t, 1)
	mounts := func(claim string) string {
		return "volumes: [{name: data, persistentVolumeClaim: {claimName: " + claim + "}}]"
	}
	p.Install(
		lab.BoundVolume("disk", "csi: {driver: example.com, volumeHandle: disk}"), lab.BoundVolume("share", "nfs: {server: 10.96.0.9, path: /}"),
		withInPod(lab.Workload("server", 1, 0), mounts("disk")), withInPod(lab.Workload("client", 1, 0), mounts("share")),
		`---
{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: reader, namespace: shop}, spec: {selector: {matchLabels: {app: reader}},
  template: {metadata: {labels: {app: reader}}, spec: {containers: [{name: app, image: "example.com/reader:1"}], `+mounts("share")+"}}}}")
	p.Settled(1)
	p.Nodes.SetPodTimes(0, time.Second)
	p.Gateway.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodDelete && strings.Contains(r.URL.Path, "/pods/server-") {
			clients, err := p.Kube.Pods(r.Context(), "shop", metav1.ListOptions{LabelSelector: "app in (client, reader)", FieldSelector: "spec.nodeName!="})
			assert.NoError(t, err)
			assert.Empty(t, len(clients))
		}
		next.ServeHTTP(w, r)
	})
	_, err := p.run(p.guard(teardown.Nodes))
	require.NoError(t, err)
	require.Empty(t, p.Pods("app"))
}

func TestAPodThatNeverEndsIsNamedAndLeft(t *testing.T) {
	p := newProd(t, 1)
	held := strings.NewReplacer("    metadata: {labels:", "    metadata: {finalizers: [example.com/held], labels:",
		"      containers:", "      terminationGracePeriodSeconds: 1\n      containers:", "{containers:", "{terminationGracePeriodSeconds: 1, containers:")
	p.Install(held.Replace(lab.Workload("stuck", 1, 0)), held.Replace(lab.Agent))
	p.Settled(1)
	guard := p.guard(teardown.Nodes)
	guard.ControllerTimeout = 2 * time.Second
	notes, err := p.run(guard)
	require.NoError(t, err)
	require.Regexp(t, `(?s)Pod shop/stuck-\S+ on node \S+ did not end.*Pod monitoring/agent-\S+ on node \S+ did not end`, notes)
}

func TestAGuardThatStopsSaysWhichPodsItCouldNotGiveBack(t *testing.T) {
	p := newProd(t, 1)
	p.Install(lab.Workload("web", 1, 0))
	p.Settled(1)
	p.Must(p.CreateGroup(t.Context(), p.network.Group("second", 1)))
	p.Settled(2)
	old := p.Pods("app=web")[0].Name
	p.Nodes.Behave(func(pod *corev1.Pod, _ lab.Machine, status *corev1.PodStatus) {
		if pod.Labels["app"] == "web" && pod.Name != old {
			lab.SetReady(status, corev1.ConditionFalse)
		}
	})
	var patches atomic.Int32
	p.Gateway.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/pods/"+old) && patches.Add(1) > 1 {
			lab.Refuse(w, http.StatusForbidden, metav1.StatusReasonForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
	guard := p.groupGuard(labtest.Brief)
	guard.Drain.StartReplacementsFirst = new(true)
	_, err := guard.Empty(t.Context(), teardown.GroupName{Name: "nodes"})
	require.ErrorContains(t, err, "Pods may run outside their ReplicaSets")
}
