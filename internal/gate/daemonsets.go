package gate

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// DaemonSetReady asks for a Ready pod of the DaemonSet, or of one of its variants, on the replacement.
func DaemonSetReady(key types.NamespacedName) Definition {
	return Definition{Name: "daemonset_ready", Argument: key.String()}
}

// DaemonSetsOf returns those that the definitions wait for.
func DaemonSetsOf(definitions []Definition) (keys []types.NamespacedName) {
	for _, definition := range definitions {
		if key := keyIn(definition.Argument); definition == DaemonSetReady(key) {
			keys = append(keys, key)
		}
	}
	return keys
}

func keyIn(argument string) types.NamespacedName {
	namespace, name, _ := strings.Cut(argument, "/")
	return types.NamespacedName{Namespace: namespace, Name: name}
}

func daemonSetReady() Gate {
	return Gate{Name: DaemonSetReady(types.NamespacedName{}).Name, At: OnReplacement, New: func(argument string) Check {
		return func(ctx context.Context, cluster Cluster, subject Subject) (wait.Problems, error) {
			return cluster.DaemonSetProblems(ctx, keyIn(argument), subject.Node)
		}
	}}
}

// DaemonPodsReady asks that every DaemonSet pod on the replacement is Ready, for a failure whose DaemonSets were not recorded.
func DaemonPodsReady() Definition { return Definition{Name: "daemon_pods_ready"} }

func daemonPodsReady() Gate {
	check := func(ctx context.Context, cluster Cluster, subject Subject) (problems wait.Problems, err error) {
		pods, err := cluster.PodsOn(ctx, subject.Node.Name)
		for _, pod := range pods {
			if kube.IsDaemonPod(pod) && !kube.PodReadyOn(pod, subject.Node) {
				problems = append(problems, wait.Problem{
					Code: "daemon_pod_not_ready", Object: "Pod " + kube.Key(pod),
					Cause:  "is not Ready on node " + subject.Node.Name + ": " + kube.WhyNotReadyOn(pod, subject.Node),
					Remedy: "Fix that pod, or the node's image, then apply again to continue.", Source: kube.SourceOf(pod),
				})
			}
		}
		return problems, err
	}
	return Gate{Name: DaemonPodsReady().Name, At: OnReplacement, New: func(string) Check { return check }}
}
