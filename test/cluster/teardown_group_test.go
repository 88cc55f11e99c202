//go:build cluster

package cluster_test

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/sweep"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/teardown"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

var (
	plain = teardown.GroupName{Name: "nodes"}
	blue  = teardown.GroupName{Name: "blue", Managed: true}
)

func (p prod) groupGuard(timeout time.Duration) *teardown.Group {
	return &teardown.Group{Target: p.target(), Drain: drain.Options{Timeout: timeout}, MaxUnavailable: 1, RequireCapacity: true, Soak: new(time.Duration(0))}
}

func (p prod) groupsRunning(selector string) []string {
	var groups []string
	for _, pod := range p.Pods(selector) {
		groups = append(groups, p.Node(pod.Spec.NodeName).Labels[lab.GroupLabel])
	}
	return slices.Compact(slices.Sorted(slices.Values(groups)))
}

func (p prod) cordoned() int {
	return len(slices.DeleteFunc(p.AllNodes(), func(node *corev1.Node) bool { return !node.Spec.Unschedulable }))
}

func TestEmptiesAManagedGroupWithinBudgetsAndTouchesNoOther(t *testing.T) {
	p := newProd(t, 0)
	p.Must(p.CreateNodeGroup(t.Context(), "prod", p.network.Group("blue", 2)))
	_, err := p.network.Launch(t.Context(), lab.Docker, p.network.Owned(cloud.DetachedFromTag, "eks-blue"))
	p.Must(err)
	p.Install(agent, lab.Workload("web", 4, 3))
	p.Settled(3)
	p.Must(p.CreateGroup(t.Context(), p.network.Group("green", 1)))
	p.RunCNIChurn(p.network, false)
	p.Settled(4)
	p.awaitFindings(sweep.Interfaces, 8)
	templates := p.DaemonSets()
	watcher := p.Watch(labtest.Promises{Budgets: map[string]int{"web": 3}, DrainFirst: true})

	notes, err := p.groupGuard(labtest.Patience).Empty(t.Context(), blue)
	require.NoError(t, err)
	watcher.Kept()
	require.ErrorContains(t, notes, "run until the instances are terminated: kube-system/aws-node.")
	require.Equal(t, []string{"green"}, p.groupsRunning("app=web"))
	require.Equal(t, []string{"green"}, p.groupsRunning("daemon=agent"))
	for name, set := range p.DaemonSets() {
		require.Equal(t, templates[name].Generation, set.Generation)
	}
	require.Len(t, p.AWS.Instances.Running(), 3, "the detached instance is ended")
	require.Len(t, p.findings(sweep.Interfaces), 2, "green's interfaces are left alone")
}

func TestABlockedDrainPutsTheGroupBackInService(t *testing.T) {
	p := newProd(t, 2)
	p.Install(strings.Replace(lab.Workload("db", 1, 1), "minAvailable: 1", "maxUnavailable: 0", 1), lab.LoadBalancerService("db"))
	p.Settled(2)
	p.Must(p.CreateGroup(t.Context(), p.network.Group("green", 1)))
	p.Settled(3)

	_, err := p.groupGuard(2*time.Second).Empty(t.Context(), plain)
	require.ErrorContains(t, err, "can never be evicted: PodDisruptionBudget shop/db needs 1 of 1 replicas")
	require.ErrorContains(t, err, "back in service")
	require.Zero(t, p.cordoned())
	require.Equal(t, []string{"nodes"}, p.groupsRunning("app=db"))

	whole := p.groupGuard(labtest.Patience)
	whole.WholeCluster = true
	_, err = whole.Empty(t.Context(), plain, teardown.GroupName{Name: "green"})
	require.NoError(t, err)
	require.Empty(t, p.Pods("app=db"))
}

func TestRefusesWhenThePodsHaveNowhereToGo(t *testing.T) {
	p := newProd(t, 2)
	shaped := func(name string, replicas int, old, replacement string) string {
		return strings.Replace(lab.Workload(name, replicas, 0), old, replacement, 1)
	}
	p.Install(lab.Workload("web", 1, 0),
		shaped("pinned", 1, "      containers:", "      nodeSelector: {lab/group: nodes}\n      containers:"),
		shaped("large", 2, "{name: app,", "{name: app, resources: {requests: {cpu: 10}},"))
	p.Settled(2)
	p.Must(p.CreateGroup(t.Context(), p.network.Group("green", 1)))
	p.Settled(3)
	check := p.unchanged()

	_, err := p.groupGuard(time.Second).Empty(t.Context(), plain)
	require.ErrorContains(t, err, "Pod shop/pinned-")
	require.Regexp(t, `Pod shop/large-\S+ on node \S+ may have nowhere to go: the nodes that it fits on cannot also take`, err.Error())
	require.NotContains(t, err.Error(), "shop/web")

	blind := p.groupGuard(time.Second)
	blind.Kube, blind.Unreachable = nil, errors.New("connection refused")
	_, err = blind.Empty(t.Context(), plain)
	require.ErrorContains(t, err, "connection refused")
	check()
}

func TestStopsWhenTheEvictedWorkloadDoesNotRecover(t *testing.T) {
	p := newProd(t, 2)
	p.Settled(2)
	p.Install(strings.Replace(lab.Workload("web", 2, 0), "{name: app,", "{name: app, ports: [{containerPort: 80, hostPort: 80}],", 1))
	p.Settled(2)
	p.Must(p.CreateGroup(t.Context(), p.network.Group("green", 2)))
	p.Settled(4)
	p.Nodes.Behave(func(pod *corev1.Pod, machine lab.Machine, status *corev1.PodStatus) {
		if pod.Labels["app"] == "web" && machine.Labels[lab.GroupLabel] == "green" {
			lab.SetReady(status, corev1.ConditionFalse)
		}
	})
	for range 3 {
		_, err := p.groupGuard(4*time.Second).Empty(t.Context(), plain)
		require.ErrorContains(t, err, "was kept, since its replacement was not available within 4s")
		require.Equal(t, []string{"nodes"}, p.groupsRunning("app=web"))
	}

	guard := p.groupGuard(labtest.Patience)
	preview, err := guard.Preview(t.Context(), plain)
	require.NoError(t, err)
	id := regexp.MustCompile(`KUBECYCLE_ACCEPT_FAILURE=([\w-]+)`).FindStringSubmatch(preview.Cautions.Error())
	require.NotNil(t, id, preview.Cautions.Error())
	guard.AcceptFailures, guard.Drain.Timeout = id[1:], 4*time.Second
	_, err = guard.Empty(t.Context(), plain)
	require.ErrorContains(t, err, "was kept, since its replacement was not available", "accepting one failure accepts no other")
}

func TestPodsThatTolerateTheCordonKeepTheirBudget(t *testing.T) {
	p := newProd(t, 3)
	p.Settled(3)
	// Without a stronger taint they would all go back to the nodes that were drained first.
	p.Install(strings.Replace(lab.Workload("web", 3, 2), "      containers:", `      tolerations: [{key: node.kubernetes.io/unschedulable, operator: Exists}]
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - {weight: 100, preference: {matchExpressions: [{key: lab/group, operator: In, values: [nodes]}]}}
      containers:`, 1))
	p.Settled(3)
	p.Must(p.CreateGroup(t.Context(), p.network.Group("green", 1)))
	p.Settled(4)
	watcher := p.Watch(labtest.Promises{Budgets: map[string]int{"web": 2}})

	_, err := p.groupGuard(30*time.Second).Empty(t.Context(), plain)
	require.NoError(t, err)
	p.Settled(4)
	require.Equal(t, []string{"green"}, p.groupsRunning("app=web"))
	watcher.Kept()
}

func TestEitherGuardRefusesANodeWithDoNotDisrupt(t *testing.T) {
	p := newProd(t, 1)
	p.Settled(1)
	node := p.NodeNames()[0]
	p.EditNode(node, func(node *corev1.Node) {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, "karpenter.sh/do-not-disrupt", "True")
	})
	check, want := p.unchanged(), "Node "+node+" has the annotation karpenter.sh/do-not-disrupt"

	for _, wholeCluster := range []bool{false, true} {
		guard := p.groupGuard(labtest.Patience)
		guard.WholeCluster = wholeCluster
		_, err := guard.Empty(t.Context(), plain)
		require.ErrorContains(t, err, want)
	}
	_, err := p.run(p.guard())
	require.ErrorContains(t, err, want)
	check()
}

func TestAGuardThatIsSupersededWhileItWaitsForTheLeaseDoesNothing(t *testing.T) {
	p := newProd(t, 1)
	p.Settled(1)
	group, cluster := p.groupGuard(labtest.Patience), p.guard()
	laterGroup, laterCluster := p.groupGuard(labtest.Patience), p.guard()
	laterGroup.Guard, laterCluster.Guard = "later", "later"
	group.WithLease = func(ctx context.Context, purpose string, work func(context.Context, *kube.Lease) error) error {
		p.Must(errors.Join(laterGroup.Claim(ctx, plain), laterCluster.Claim(ctx)))
		return p.target().WithLease(ctx, purpose, work)
	}
	cluster.WithLease = group.WithLease

	notes, err := group.Empty(t.Context(), plain)
	require.NoError(t, err)
	require.True(t, notes.Has("guard_superseded"))
	_, err = p.run(cluster)
	require.NoError(t, err)
	require.Zero(t, p.cordoned())
}

func TestATeardownWhoseAPIServerGoesAwayFallsBackOnAWS(t *testing.T) {
	p := newProd(t, 1)
	p.Settled(1)
	var away atomic.Bool
	p.Gateway.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if away.CompareAndSwap(false, r.Method == http.MethodPatch); away.Load() {
			lab.Refuse(w, http.StatusServiceUnavailable, metav1.StatusReasonServiceUnavailable)
			return
		}
		next.ServeHTTP(w, r)
	})
	guard := p.guard(teardown.Nodes)
	guard.ControllerTimeout, guard.AllowAWSOnly = time.Second, true
	notes, err := p.run(guard)
	require.NoError(t, err)
	require.Contains(t, notes, "Only AWS is cleaned up")
}

func TestAKilledGroupDrainIsUndoneOrFinished(t *testing.T) {
	p := newProd(t, 2)
	p.Install(lab.Workload("web", 2, 1))
	p.Settled(2)
	p.Must(p.CreateNodeGroup(t.Context(), "prod", p.network.Group("blue", 1)))
	p.Settled(3)

	p.StopAfter(3)
	_, err := p.groupGuard(labtest.Patience).Empty(t.Context(), plain)
	require.ErrorContains(t, err, "may still be cordoned")
	p.StopAfter(1000)
	marked, err := p.groupGuard(labtest.Patience).Marked(t.Context(), plain)
	require.NoError(t, err)
	require.Len(t, marked, 2)
	require.NoError(t, p.groupGuard(labtest.Patience).Claim(t.Context(), plain))
	require.Zero(t, p.cordoned())

	for runs := 0; err != nil || runs == 0; runs++ {
		require.Less(t, runs, 40)
		p.StopAfter(runs)
		_, err = p.groupGuard(labtest.Patience).Empty(t.Context(), plain)
	}
	require.Equal(t, []string{"eks-blue"}, p.groupsRunning("app=web"))

	p.StopAfter(1000)
	_, err = p.groupGuard(labtest.Patience).Leave(t.Context(), teardown.GroupName{Name: "eks-blue"}, blue)
	require.NoError(t, err)
	require.Equal(t, 2, p.cordoned(), "another name for the same group drains nothing")
}
