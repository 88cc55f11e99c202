package gate

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// interruptions finds, from one look to the next, the pods that stop serving with no restart: one that fails its readiness
// probe, and one that is ended and then made again. The zero value is ready.
type interruptions struct {
	// ready holds the pods that were Ready at the last look, and known all that were there.
	ready, known map[types.UID]*corev1.Pod
	// lost holds, by revision, a Ready pod that has gone, until another is made. A deploy or a scale-down makes none.
	lost map[string]*corev1.Pod
}

type interruption struct {
	pod *corev1.Pod
	how string
}

func (i *interruptions) look(pods []*corev1.Pod) (found []interruption) {
	ready, known := map[types.UID]*corev1.Pod{}, map[types.UID]*corev1.Pod{}
	for _, pod := range pods {
		if kube.PodActive(pod) {
			known[pod.UID] = pod
		}
		if kube.PodReady(pod) {
			ready[pod.UID] = pod
		}
	}
	if i.lost == nil {
		i.lost = map[string]*corev1.Pod{}
	}
	for uid, pod := range i.ready {
		if known[uid] == nil {
			i.lost[kube.Revision(pod)] = pod
		}
	}
	for _, pod := range pods {
		before, lost := i.ready[pod.UID], i.lost[kube.Revision(pod)]
		switch {
		case known[pod.UID] == nil:
		case i.known[pod.UID] == nil && lost != nil:
			delete(i.lost, kube.Revision(pod))
			found = append(found, interruption{lost, "was ended, and made again"})
		case before != nil && ready[pod.UID] == nil:
			found = append(found, interruption{pod, "stopped being Ready: " + kube.WhyNotReady(pod)})
		case before != nil && !kube.ReadyChanged(pod).Equal(kube.ReadyChanged(before)):
			found = append(found, interruption{pod, "stopped being Ready for a moment"})
		}
	}
	i.ready, i.known = ready, known
	return found
}

func (i interruption) problem(period time.Duration) wait.Problem {
	return wait.Problem{
		Code: "workload_unsteady", Object: drain.WorkloadOf(i.pod).String(), Source: kube.SourceOf(i.pod),
		Cause:  "never stays Ready for " + wait.Brief(period) + " on node " + i.pod.Spec.NodeName + ": pod " + i.pod.Name + " " + i.how,
		Remedy: "Fix the workload or the new node's image, then apply again to continue.",
	}
}
