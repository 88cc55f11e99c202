package gate

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// WorkloadsRecovered is the gate that evicted workloads must pass.
const WorkloadsRecovered = "workloads_recovered"

// workloadsRecovered asks no more of an evicted workload than it had before, or than it wants now.
func workloadsRecovered() Gate {
	check := func(ctx context.Context, cluster Cluster, subject Subject) (problems wait.Problems, _ error) {
		short, err := shortWorkloads(ctx, cluster, subject)
		for _, status := range short {
			problems = append(problems, notRecovered(status, subject))
		}
		return problems, err
	}
	return Gate{Name: WorkloadsRecovered, At: AfterMove, Always: true, New: func(string) Check { return check }}
}

// workloadsMoved is workloadsRecovered before the old node is given up. While a pod can only wait for that node, the others
// may depend on it, so they need only have started, and only on the new nodes.
func workloadsMoved() Gate {
	check := func(ctx context.Context, cluster Cluster, subject Subject) (problems wait.Problems, _ error) {
		short, err := shortWorkloads(ctx, cluster, subject)
		someWait := slices.ContainsFunc(short, subject.Waits)
		for _, status := range short {
			if someWait {
				status.Pods = slices.DeleteFunc(status.Pods, func(pod *corev1.Pod) bool {
					return !kube.PodReady(pod) && (kube.PodStarted(pod) || !subject.IsNew(pod.Spec.NodeName))
				})
				status.CannotCreate = ""
			}
			if !someWait || len(status.Unready()) > 0 {
				problems = append(problems, notRecovered(status, subject))
			}
		}
		return problems, err
	}
	return Gate{Name: WorkloadsRecovered, At: Drained, Always: true, New: func(string) Check { return check }}
}

// WithoutNode gives the problems of the workloads that are short, and have a pod which is not bound.
func WithoutNode(ctx context.Context, cluster Cluster, subject Subject) (problems wait.Problems, _ error) {
	short, err := shortWorkloads(ctx, cluster, subject)
	for _, status := range short {
		if slices.ContainsFunc(status.Unready(), func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" }) {
			problems = append(problems, notRecovered(status, subject))
		}
	}
	return problems, err
}

func shortWorkloads(ctx context.Context, cluster Cluster, subject Subject) ([]drain.WorkloadStatus, error) {
	return wait.Collect(ctx, subject.Workloads, func(ctx context.Context, w drain.Workload) ([]drain.WorkloadStatus, error) {
		if subject.Ignore.HasWorkload(w) {
			return nil, nil
		}
		status, err := cluster.WorkloadStatus(ctx, w)
		if err != nil || status.Available(subject.Leaving, time.Now()) >= min(w.Ready, status.Desired) {
			return nil, err
		}
		return []drain.WorkloadStatus{status}, nil
	})
}

func notRecovered(status drain.WorkloadStatus, subject Subject) wait.Problem {
	trouble, source := status.Trouble(subject.Leaving, time.Now())
	available, want := status.Available(subject.Leaving, time.Now()), min(status.Workload.Ready, status.Desired)
	remedy := "Fix the workload or its new node, or raise " + subject.Limit + ", then run again to continue."
	if status.IsUnscaled() && len(status.Pods) < status.Desired {
		remedy += fmt.Sprintf(" If it wants fewer pods now, add %q to health.ignore. With get on its kind, a roll sees that itself.",
			status.Namespace+"/"+status.Name)
	}
	return wait.Problem{
		Code: "workload_not_recovered", Object: status.String(), Source: source, Remedy: remedy,
		Cause: fmt.Sprintf("has %d of the %d Ready pods that it had before the drain%s", available, want, trouble),
	}
}

// Displaced is a workload that failed on a renewed node, and was moved off it. It is stored in records, since no pod is left to show that.
type Displaced struct {
	Workload drain.Workload `json:"workload"`
	// Revision is that of the pod which failed, and Cause how.
	Revision string    `json:"revision"`
	Node     types.UID `json:"node"`
	Cause    string    `json:"cause"`
}

// WorkloadDisplaced is the gate that such a workload fails.
const WorkloadDisplaced = "workload_displaced"

// notDisplaced keeps a node failed until the workload runs there, or one of the two has changed.
func notDisplaced() Gate {
	check := func(ctx context.Context, cluster Cluster, subject Subject) (wait.Problems, error) {
		problems, err := wait.Gather(ctx, subject.Displaced, func(ctx context.Context, d Displaced) (wait.Problems, error) {
			status, err := cluster.WorkloadStatus(ctx, d.Workload)
			unchanged := slices.ContainsFunc(status.Pods, func(pod *corev1.Pod) bool { return kube.Revision(pod) == d.Revision })
			runsThere := slices.ContainsFunc(status.Pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == subject.Node.Name && kube.PodReady(pod) })
			if !unchanged || runsThere || subject.Ignore.HasWorkload(d.Workload) {
				return nil, err
			}
			return wait.Problems{{
				Code: "workload_displaced", Object: d.Workload.String(), Source: wait.Source{Kind: "Node", Name: subject.Node.Name, Node: subject.Node.Name},
				Cause: "failed on node " + subject.Node.Name + " and runs elsewhere again, and neither has changed since: " + d.Cause,
				Remedy: "Correct the node's image or command, or deploy a new version of the workload, then apply again. " +
					"If the fault lay in neither and is fixed, accept the failure.",
			}}, err
		})
		if err != nil {
			return nil, err
		}
		return nil, Fails(problems)
	}
	return Gate{Name: WorkloadDisplaced, At: AfterMove, Always: true, New: func(string) Check { return check }}
}
