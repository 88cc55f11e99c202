package rollout

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/balancer"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/forecast"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// checkLostRequests finds the pods that a group's own load balancer reaches through their node, and that cannot stay until that is
// terminated. The group drops an instance no sooner, so such a node is refused. The loss is only named where it is not certain,
// where the user has agreed to it, where nothing else could answer, and in a rollback.
func (r *Rollout) checkLostRequests(ctx context.Context, roll *step.Roll, p *Plan, found forecast.Forecast) error {
	healthyIn, err := r.ownRegistrations(ctx, roll, p)
	if err != nil || len(healthyIn) == 0 {
		return err
	}
	pods, err := roll.Cluster.PodsOn(ctx, slices.Sorted(maps.Keys(healthyIn))...)
	pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool {
		stays := roll.Procedure.Terminates() && found.Plan.StartFirst.Has(pod.UID)
		return stays || !kube.PodReady(pod) || !r.Drain.MustRecover(pod)
	})
	down, named := sets.New[string](), sets.New[wait.Problem]()
	for _, problem := range found.Downtime {
		down.Insert(problem.Workload)
	}
	for _, pod := range pods {
		own := healthyIn[pod.Spec.NodeName]
		i := slices.IndexFunc(own, func(registration balancer.Registration) bool { return registration.MayNeed(pod) })
		if i < 0 {
			continue
		}
		kind, problem := Downtime, requestsLost(pod, own[i], roll.Procedure)
		isAgreed := r.Drain.RuleFor(pod.Namespace, pod.Labels).Action == drain.Evict
		isDownAnyway := down.Has(problem.Workload) && len(own[i].HealthyBeside("")) == 1
		if own[i].Needs(pod) && !isAgreed && !isDownAnyway && !roll.RollsBack {
			kind = Refusal
			problem.Node = pod.Spec.NodeName
			problem.Object += " on node " + pod.Spec.NodeName
			problem.Remedy += ` To accept the loss, give its pods a rule with action = "evict" in drain.rules.`
		}
		if !named.Has(problem) {
			named.Insert(problem)
			p.Findings.add(kind, problem)
		}
	}
	return err
}

func (r *Rollout) balancersOf(node selection.Node) balancer.Source {
	return r.By.Balancers(record.Record{Ref: node.Ref(), Pool: node.Pool})
}

// ownRegistrations gives, by node, the load balancers of its own group in which it is healthy.
func (r *Rollout) ownRegistrations(ctx context.Context, roll *step.Roll, p *Plan) (map[string][]balancer.Registration, error) {
	healthyIn := map[string][]balancer.Registration{}
	for _, node := range p.Nodes {
		own, err := roll.Cluster.Balancers.Through(r.balancersOf(node)).OwnRegistrations(ctx, node.Machine.ID)
		if err != nil {
			return nil, err
		}
		if own = slices.DeleteFunc(own, func(registration balancer.Registration) bool { return !registration.IsHealthy() }); len(own) > 0 {
			healthyIn[node.Name] = own
		}
	}
	return healthyIn, nil
}

func requestsLost(pod *corev1.Pod, registration balancer.Registration, procedure step.Procedure) wait.Problem {
	workload := drain.WorkloadOf(pod).String()
	problem := wait.Problem{
		Code: "requests_lost", Object: workload, Workload: workload,
		Cause:  "would lose requests from " + registration.String() + ", which goes on sending them to a node that the pod has left, until the health check fails",
		Remedy: "Let nodes forward the requests, with externalTrafficPolicy: Cluster, or fill the target group by a TargetGroupBinding.",
	}
	if procedure.Terminates() && drain.CanRunTwice(pod) {
		problem.Remedy += " Or let its new pod start first, which takes a RollingUpdate with a maxSurge, and room on a surge or another node."
	}
	return problem
}
