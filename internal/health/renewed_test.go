package health_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
)

// watchedNode is a node with an agent and a pod of the StatefulSet db. The letter says what is wrong with it: nothing (.), it is down (D),
// the agent crashes (A) or is starting (a), or the pod crashes (W), has long failed its probe (p) or is a new version that crashes (N).
// A pod may also be Ready between crashes (L), or have outlived the run before its last crash (l).
// The kubelet may have just evicted two of its forerunners (E) or one (e), or two that it has outlived (o).
func watchedNode(name string, letter rune) (*corev1.Node, []*corev1.Pod) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	if letter != 'D' {
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	}
	pod := func(kind, owner, unready, crashing string) *corev1.Pod {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: owner + "-" + name, OwnerReferences: []metav1.OwnerReference{
				{APIVersion: "apps/v1", Kind: kind, Name: owner, UID: types.UID(owner), Controller: new(true)},
			}},
			Spec:   corev1.PodSpec{NodeName: name, RestartPolicy: corev1.RestartPolicyAlways},
			Status: corev1.PodStatus{StartTime: new(metav1.Now())},
		}
		switch {
		case strings.ContainsRune(crashing, letter):
			pod.Status.ContainerStatuses = []corev1.ContainerStatus{{RestartCount: 3}}
		case !strings.ContainsRune(unready, letter):
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		}
		return pod
	}
	agent, db := pod("DaemonSet", "agent", "a", "A"), pod("StatefulSet", "db", "p", "WN")
	db.Status.StartTime = new(metav1.NewTime(time.Now().Add(-time.Hour)))
	if letter == 'N' {
		db.Labels = map[string]string{appsv1.ControllerRevisionHashLabelKey: "new"}
	}
	if runs, looped := map[rune]time.Duration{'L': 30 * time.Second, 'l': time.Minute}[letter]; looped {
		restart := metav1.NewTime(time.Now().Add(-runs))
		last := &corev1.ContainerStateTerminated{StartedAt: metav1.NewTime(restart.Add(-40 * time.Second)), FinishedAt: restart}
		db.Status.ContainerStatuses = []corev1.ContainerStatus{{
			Name: "app", RestartCount: 2, LastTerminationState: corev1.ContainerState{Terminated: last},
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: restart}},
		}}
	}
	pods := []*corev1.Pod{agent, db}
	for _, ago := range map[rune][]time.Duration{'E': {time.Minute, 0}, 'e': {0}, 'o': {3 * time.Minute, 2 * time.Minute}}[letter] {
		evicted, at := pod("StatefulSet", "db", "", ""), time.Now().Add(-ago)
		evicted.CreationTimestamp = metav1.NewTime(at.Add(-time.Minute))
		evicted.Status = corev1.PodStatus{
			Phase: corev1.PodFailed, Reason: "Evicted", Conditions: []corev1.PodCondition{{Type: corev1.PodReady, LastTransitionTime: metav1.NewTime(at)}},
		}
		pods = append(pods, evicted)
	}
	return node, pods
}

func TestWhatTheWatchFinds(t *testing.T) {
	const down, daemon, workload = "renewed_node_down", "daemonset_fails_on_renewed_node", "workload_fails_on_renewed_node"
	for name, test := range map[string]struct {
		own, others, old string
		// wasShort is how many of the StatefulSet's pods were not Ready before the roll.
		wasShort int
		crashed  []string
		ignore   health.Ignored
		want     string
	}{
		"all is well":                         {own: "..", others: ".", old: ".."},
		"a renewed node is down":              {own: "D.", old: "DD", want: down},
		"and is ignored":                      {own: "D.", ignore: health.Ignored{"own0"}},
		"its agent fails":                     {own: "A.", old: "..A", want: daemon},
		"with no old node left":               {own: "AA", want: daemon + " " + daemon},
		"as on half of the old nodes":         {own: "A", old: ".A"},
		"or is only starting":                 {own: "a", old: "."},
		"a moved pod fails":                   {own: "W", old: "..", want: workload},
		"or is Ready between its crashes":     {own: "L", old: "..", want: workload},
		"as it was before the roll":           {own: "L", old: "..", crashed: []string{"StatefulSet shop/db/app"}},
		"or has got over them":                {own: "l", old: ".."},
		"it fails its probe":                  {own: "p", old: "..", want: workload},
		"as it did before":                    {own: "p", old: "..", wasShort: 1},
		"or does on an old node":              {own: "W", old: ".W"},
		"the kubelet keeps evicting it":       {own: "E", old: "..", want: workload},
		"as an old node's has":                {own: "E", old: ".e"},
		"or has done so once":                 {own: "e", old: ".."},
		"or has stopped":                      {own: "o", old: ".."},
		"a version that has never worked":     {own: "N", old: ".."},
		"a tenth of the others is down":       {others: "D.........", old: "..", want: down},
		"fewer are":                           {others: "D..........", old: ".."},
		"as large a share of the old ones is": {others: "D.", old: "D."},
		"their agent fails":                   {others: "A.", old: "..", want: daemon},
		"and works on no old node":            {others: "A.", old: "A"},
		"a pod crashes there":                 {others: "W.", old: "..", want: workload},
		"or is evicted again and again":       {others: "E.", old: "..", want: workload},
		"or may be a standby":                 {others: "p.", old: ".."},
	} {
		t.Run(name, func(t *testing.T) {
			db := drain.Workload{Kind: drain.StatefulSet, Namespace: "shop", Name: "db", Ready: len(test.own+test.others+test.old) - test.wasShort}
			watch := health.Watch{
				Daemons: health.DaemonsOf([]*appsv1.DaemonSet{{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "agent"}}}),
				Moved:   []drain.Workload{db}, Worked: sets.New[string](), Crashing: test.crashed, Ignore: test.ignore, Now: time.Now(),
			}
			var pods []*corev1.Pod
			nodesOf := func(prefix, letters string) (nodes []*corev1.Node) {
				for i, letter := range letters {
					node, own := watchedNode(fmt.Sprint(prefix, i), letter)
					nodes, pods = append(nodes, node), append(pods, own...)
				}
				return nodes
			}
			for _, node := range nodesOf("own", test.own) {
				watch.Own = append(watch.Own, health.Renewed{Node: node, Daemons: health.ReadyDaemons{"shop/agent": 0}})
			}
			watch.Others, watch.Old = nodesOf("other", test.others), nodesOf("old", test.old)
			for _, pod := range pods {
				if revision := health.SteadyRevision(pod); revision != "" {
					watch.Worked.Insert(revision)
					watch.SeeSteady(pod)
				} else {
					watch.See(pod)
				}
			}

			var codes []string
			for _, problem := range watch.Problems() {
				codes = append(codes, string(problem.Code))
			}
			require.Equal(t, test.want, strings.Join(codes, " "))
		})
	}
}
