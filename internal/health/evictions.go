package health

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
)

// endedPods holds the pods that a kubelet has lately ended, by node and then by revision. Their controllers make others, which
// are Ready for a while, so nothing else shows a node that has too little disk or memory for them.
type endedPods map[string]map[string][]*corev1.Pod

func (e endedPods) see(pod *corev1.Pod, now time.Time) {
	if at, ended := kube.EndedByKubelet(pod); !ended || now.Sub(at) > lately {
		return
	}
	node, revision := pod.Spec.NodeName, kube.Revision(pod)
	if e[node] == nil {
		e[node] = map[string][]*corev1.Pod{}
	}
	e[node][revision] = append(e[node][revision], pod)
}

// loopsOn returns the latest pod of each revision that the node has ended twice, until its successor has outlived it.
func (e endedPods) loopsOn(node string, now time.Time) (latest []*corev1.Pod) {
	for _, revision := range slices.Sorted(maps.Keys(e[node])) {
		pods := e[node][revision]
		last := slices.MaxFunc(pods, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
		at, _ := kube.EndedByKubelet(last)
		if ran := at.Sub(last.CreationTimestamp.Time); len(pods) > 1 && now.Sub(at) < settling+min(ran, lately/2) {
			latest = append(latest, last)
		}
	}
	return latest
}

func (e endedPods) isOnAny(nodes []*corev1.Node, revision string) bool {
	return slices.ContainsFunc(nodes, func(node *corev1.Node) bool { return len(e[node.Name][revision]) > 0 })
}
