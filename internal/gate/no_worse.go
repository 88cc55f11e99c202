package gate

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// noWorse wants every DaemonSet that was Ready on the old node to be Ready on the new one, listed or not.
func noWorse() Gate {
	check := func(ctx context.Context, cluster Cluster, subject Subject) (wait.Problems, error) {
		if len(subject.Daemons) == 0 {
			return nil, nil
		}
		daemons, err := cluster.Daemons(ctx)
		if err != nil {
			return nil, err
		}
		pods, err := cluster.PodsOn(ctx, subject.Node.Name)
		if err != nil {
			return nil, err
		}
		regressions := daemons.Regressions(subject.Daemons, subject.Node, pods, subject.Ignore, time.Now())
		var onOldNode []*corev1.Pod
		if old := subject.Old; len(regressions) > 0 && old != nil && old.UID != subject.Node.UID && health.Serves(old) {
			onOldNode, err = cluster.PodsOn(ctx, old.Name)
		}
		var problems wait.Problems
		for i := 0; i < len(regressions) && err == nil; i++ {
			excused := regressions[i].FailsOn(onOldNode)
			if !excused && regressions[i].MayBeWidespread() {
				excused, err = isWidespread(ctx, cluster, subject, regressions[i])
			}
			if !excused {
				problems = append(problems, regressions[i].Problem)
			}
		}
		return problems, err
	}
	return Gate{Name: "no_worse", At: OnReplacement, Always: true, New: func(string) Check { return check }}
}

func isWidespread(ctx context.Context, cluster Cluster, subject Subject, regression health.Regression) (bool, error) {
	oldNodes := sets.New[string]()
	for _, node := range subject.Nodes {
		if health.Serves(node) && node.UID != subject.Node.UID && subject.IsOld(node) {
			oldNodes.Insert(node.Name)
		}
	}
	failing, of := 0, 0
	err := cluster.VisitPods(ctx, regression.Namespace, metav1.FormatLabelSelector(regression.Spec.Selector), func(pod *corev1.Pod) {
		if oldNodes.Has(pod.Spec.NodeName) && regression.Owns(pod) {
			if of++; regression.FailsOn([]*corev1.Pod{pod}) {
				failing++
			}
		}
	})
	return err == nil && regression.IsWidespread(failing, of), err
}
