package gate

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// ClusterHealthy asks that every node and every critical pod is Ready before a node is begun.
func ClusterHealthy() Definition { return Definition{Name: "cluster_healthy"} }

// clusterHealthy leaves the nodes in flight, and the pods that their drains have put out, to the gates of those nodes.
func clusterHealthy() Gate {
	check := func(ctx context.Context, cluster Cluster, subject Subject) (wait.Problems, error) {
		inFlight := func(node *corev1.Node) bool { return subject.InFlight.Has(node.UID) }
		judged := sets.New[string]()
		for _, node := range subject.Nodes {
			if health.Serves(node) && !inFlight(node) && !subject.Ignore.Has(node.Name) {
				judged.Insert(node.Name)
			}
		}
		draining := slices.ContainsFunc(subject.Nodes, func(node *corev1.Node) bool { return inFlight(node) && node.Spec.Unschedulable })
		problems := subject.Ignore.NodesDown(slices.DeleteFunc(slices.Clone(subject.Nodes), inFlight))
		err := cluster.VisitPods(ctx, metav1.NamespaceAll, "", func(pod *corev1.Pod) {
			if !kube.IsCritical(pod) {
				return
			}
			if node := daemonset.TargetNode(pod); judged.Has(node) || node == "" && !draining {
				problems = append(problems, subject.Ignore.CriticalPodDown(pod)...)
			}
		})
		return problems, err
	}
	return Gate{Name: ClusterHealthy().Name, At: BeforeStart, New: func(string) Check { return check }}
}
