package rollout

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/balancer"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// foreseeLostRequests names the workloads that a group's own load balancer reaches through their node, and whose pod cannot stay
// until that is terminated. The group drops an instance no sooner.
func (r *Rollout) foreseeLostRequests(ctx context.Context, roll *step.Roll, p *Plan, startFirst sets.Set[types.UID]) error {
	healthyIn := map[string][]balancer.Registration{}
	for _, node := range p.Nodes {
		source := r.By.Balancers(record.Record{Ref: node.Ref(), Pool: node.Pool})
		own, err := roll.Cluster.Balancers.Through(source).OwnRegistrations(ctx, node.Machine.ID)
		if err != nil {
			return err
		}
		if own = slices.DeleteFunc(own, func(registration balancer.Registration) bool { return !registration.IsHealthy() }); len(own) > 0 {
			healthyIn[node.Name] = own
		}
	}
	if len(healthyIn) == 0 {
		return nil
	}
	pods, err := roll.Cluster.PodsOn(ctx, slices.Sorted(maps.Keys(healthyIn))...)
	pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool {
		return !kube.PodReady(pod) || !r.Drain.MustRecover(pod) || roll.Procedure.Terminates() && startFirst.Has(pod.UID)
	})
	named := sets.New[drain.Workload]()
	for _, pod := range pods {
		workload, own := drain.WorkloadOf(pod), healthyIn[pod.Spec.NodeName]
		i := slices.IndexFunc(own, func(registration balancer.Registration) bool { return registration.Needs(pod) })
		if i < 0 || named.Has(workload) {
			continue
		}
		named.Insert(workload)
		p.Findings.add(Downtime, wait.Problem{
			Code: "requests_lost", Object: workload.String(), Workload: workload.String(),
			Cause:  "will lose requests from " + own[i].String() + ", which goes on sending them to a node that its pod has left, until the health check fails",
			Remedy: "Let nodes forward the requests, with externalTrafficPolicy: Cluster, or fill the target group by a TargetGroupBinding.",
		})
	}
	return err
}
