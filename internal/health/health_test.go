package health_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
)

var now = time.Date(2027, time.January, 1, 0, 0, 0, 0, time.UTC)

func condition(is bool) corev1.ConditionStatus {
	return map[bool]corev1.ConditionStatus{true: corev1.ConditionTrue, false: corev1.ConditionFalse}[is]
}

func node(name string, ready bool, taints ...string) *corev1.Node {
	n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), Labels: map[string]string{}}}
	n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: condition(ready)}}
	for _, key := range taints {
		n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
	}
	return n
}

func pod(kind, owner, node string, ready bool, statuses ...corev1.ContainerStatus) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "kube-system", Name: owner + "-" + node, Labels: map[string]string{"component": owner},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: kind, Name: owner, Controller: new(true)}},
		},
		Spec:   corev1.PodSpec{NodeName: node},
		Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: condition(ready)}}, ContainerStatuses: statuses},
	}
}

func daemonSet(name string, annotations map[string]string) *appsv1.DaemonSet {
	return &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: name, Annotations: annotations}}
}

func TestWhichNodesAreDown(t *testing.T) {
	fargate, deleted := node("a", false), node("a", false)
	fargate.Labels["eks.amazonaws.com/compute-type"], deleted.DeletionTimestamp = "fargate", new(metav1.NewTime(now))
	for name, test := range map[string]struct {
		node *corev1.Node
		down bool
	}{
		"Ready": {node: node("a", true)}, "not Ready": {node("a", false), true}, "ignored": {node: node("flaky", false)},
		"on Fargate": {node: fargate}, "deleted": {node: deleted}, "scaled down": {node: node("a", false, "ToBeDeletedByClusterAutoscaler")},
		"consolidated": {node: node("a", false, "karpenter.sh/disrupted")}, "reclaimed": {node: node("a", false, "aws-node-termination-handler/spot-itn")},
		"only a candidate": {node("a", false, "DeletionCandidateOfClusterAutoscaler"), true},
	} {
		require.Equal(t, test.down, health.Ignored{"flaky"}.IsDown(test.node), name)
	}
}

func TestWhichDaemonSetsHaveRegressed(t *testing.T) {
	daemons := health.DaemonsOf([]*appsv1.DaemonSet{
		daemonSet("agent", nil), daemonSet("agent-docker", map[string]string{"kubecycle.io/variant-of": "agent"}), daemonSet("long-broken", nil),
	})
	before := daemons.ReadyOn(
		node("old", true),
		[]*corev1.Pod{pod("DaemonSet", "agent-docker", "old", true), pod("DaemonSet", "long-broken", "old", false)},
		nil,
		now,
	)
	require.Equal(t, health.ReadyDaemons{"kube-system/agent": 0}, before)
	before["kube-system/deleted"] = 0

	restarted := func(ago time.Duration) *corev1.Pod {
		running := &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(now.Add(-ago))}
		return pod("DaemonSet", "agent", "new", true, corev1.ContainerStatus{Name: "main", RestartCount: 2, State: corev1.ContainerState{Running: running}})
	}
	for name, test := range map[string]struct {
		pod    *corev1.Pod
		taints []string
		want   string
	}{
		"Ready":                  {pod: pod("DaemonSet", "agent", "new", true)},
		"not Ready":              {pod: pod("DaemonSet", "agent", "new", false), want: "is not Ready on node new"},
		"no pod yet":             {pod: pod("StatefulSet", "agent", "new", true), want: "has no pod on node new"},
		"not meant for the node": {pod: pod("Job", "other", "new", true), taints: []string{"gpu"}},
		"between two crashes":    {pod: restarted(time.Second), want: "has only just restarted"},
		"well since a restart":   {pod: restarted(time.Minute)},
	} {
		found := daemons.Regressions(before, node("new", true, test.taints...), []*corev1.Pod{test.pod}, nil, now)
		if test.want == "" {
			require.Empty(t, found, name)
			continue
		}
		require.Len(t, found, 1, name)
		require.Contains(t, found[0].Problem.Cause, test.want, name)
		require.Empty(t, daemons.Regressions(before, node("new", true), []*corev1.Pod{test.pod}, health.Ignored{"kube-system/agent"}, now), name)
	}
}

func TestWhenOldNodesExcuseADaemonSet(t *testing.T) {
	daemons := health.DaemonsOf([]*appsv1.DaemonSet{daemonSet("agent", nil)})
	for name, test := range map[string]struct {
		lacked, failing, of int
		excused             bool
	}{
		"it fails on none": {0, 0, 0, false}, "one restarts somewhere": {0, 1, 10, false}, "half fail": {0, 5, 10, true},
		"most failed before": {8, 8, 10, false}, "the rest has followed": {8, 10, 10, true},
	} {
		regression := daemons.Regressions(health.ReadyDaemons{"kube-system/agent": test.lacked}, node("new", true), nil, nil, now)[0]
		require.Equal(t, test.excused, regression.IsWidespread(test.failing, test.of), name)
	}
}

func TestWhenAControlPlaneNodeMustStay(t *testing.T) {
	member := func(name, role string, ready bool) *corev1.Node {
		n := node(name, ready)
		n.Labels["node-role.kubernetes.io/"+role] = ""
		return n
	}
	leaving, other := member("m1", "control-plane", false), member("m2", "master", true)
	etcd := func(node string, ready bool) *corev1.Pod { return pod("Node", "etcd", node, ready) }
	for name, test := range map[string]struct {
		other   *corev1.Node
		pods    []*corev1.Pod
		ignored health.Ignored
		want    string
	}{
		"only its own is down": {other: other, pods: []*corev1.Pod{etcd("m1", false), etcd("m2", true)}},
		"etcd is elsewhere":    {other: other},
		"a member is down":     {other: member("m2", "master", false), want: "control plane node m2 is not Ready"},
		"and is ignored":       {other: member("m2", "master", false), ignored: health.Ignored{"m2"}},
		"its etcd is down":     {other: other, pods: []*corev1.Pod{etcd("m2", false)}, want: "pod kube-system/etcd-m2 on node m2 is not Ready"},
		"its etcd is stopped":  {other: other, pods: []*corev1.Pod{etcd("m1", true)}, want: "m2 has no etcd pod"},
		"it never ran etcd":    {other: member("m2", "api-server", true), pods: []*corev1.Pod{etcd("m1", true)}},
		"a backup has ended":   {other: other, pods: []*corev1.Pod{pod("Job", "etcd", "m2", false)}},
		"kops's etcd":          {other: other, pods: []*corev1.Pod{pod("Node", "etcd-manager-main", "m2", false)}, want: "etcd-manager-main-m2"},
		"its API server":       {other: other, pods: []*corev1.Pod{pod("Node", "kube-apiserver", "m2", false)}, want: "kube-apiserver-m2"},
	} {
		problems := test.ignored.ControlPlane(leaving, []*corev1.Node{leaving, test.other}, test.pods)
		require.Equal(t, test.want != "", len(problems) > 0, name)
		require.Contains(t, problems.Error(), test.want, name)
	}
}

func TestWhichContainersWereCrashing(t *testing.T) {
	endedAgo := func(restarts int32, ago time.Duration) corev1.ContainerStatus {
		last := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{FinishedAt: metav1.NewTime(now.Add(-ago))}}
		return corev1.ContainerStatus{Name: "main", Ready: true, RestartCount: restarts, LastTerminationState: last}
	}
	backingOff := corev1.ContainerStatus{Name: "main", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}}
	for name, test := range map[string]struct {
		pod  *corev1.Pod
		want string
	}{
		"in a back-off":       {pod("StatefulSet", "db", "a", false, backingOff), "StatefulSet kube-system/db/main"},
		"between two crashes": {pod("StatefulSet", "db", "a", true, endedAgo(9, time.Minute)), "StatefulSet kube-system/db/main"},
		"once":                {pod: pod("StatefulSet", "db", "a", true, endedAgo(1, time.Minute))},
		"long ago":            {pod: pod("StatefulSet", "db", "a", true, endedAgo(9, time.Hour))},
		"on one node":         {pod("DaemonSet", "agent", "a", false, backingOff), "DaemonSet kube-system/agent/main on a"},
	} {
		require.Equal(t, test.want, strings.Join(health.Crashing(test.pod, now), ","), name)
	}
}

func TestWhichTaintsKeepPodsOffAReplacement(t *testing.T) {
	web, agent := pod("ReplicaSet", "web", "old", true), pod("DaemonSet", "agent", "old", true)
	web.Spec.Tolerations = []corev1.Toleration{{Key: "tolerated", Operator: corev1.TolerationOpExists}}
	old, replacement := node("old", true, "dedicated"), node("new", true, "dedicated", "tolerated", "warming-up")
	require.Equal(t, replacement.Spec.Taints[2:], health.ToleranceOf(old, []*corev1.Pod{web, agent}).Barring(replacement))
	require.Empty(t, health.ToleranceOf(old, []*corev1.Pod{agent}).Barring(replacement))
}
