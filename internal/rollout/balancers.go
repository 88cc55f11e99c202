package rollout

import (
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// awaitBalancers gives load balancers time to drop the members, which carry the exclusion
// label by now. Where AWS shows the registrations it waits for them to go; otherwise, if the
// cluster has a load balancer at all, it waits a fixed time.
func (r *roll) awaitBalancers(ctx context.Context, b *batch, members []member) error {
	var balanced, nodePorts bool
	var sets []cloud.TargetSet
	err := wait.Retry(ctx, func(ctx context.Context) (err error) {
		err = kube.Visit(ctx, "Services", r.Kube.CoreV1().Services("").List, metav1.ListOptions{}, func(service *corev1.Service) {
			balanced = balanced || len(service.Status.LoadBalancer.Ingress) > 0
			nodePorts = nodePorts || service.Spec.Type == corev1.ServiceTypeNodePort || service.Spec.Type == corev1.ServiceTypeLoadBalancer
		})
		if err == nil && nodePorts && r.Method == AutoScaling {
			sets, err = r.Cloud.ControllerTargetSets(ctx)
		}
		return err
	})
	if err != nil {
		return err
	}
	// The group drops a detached instance from its own balancers now, and an attached one only as it ends it.
	var attached []cloud.TargetSet
	for _, arn := range r.group(b.Pool).TargetGroups {
		attached = append(attached, cloud.TargetSet{ID: arn})
	}
	for _, name := range r.group(b.Pool).LoadBalancers {
		attached = append(attached, cloud.TargetSet{ID: name, Classic: true})
	}

	var mu sync.Mutex
	sets, seen := append(sets, attached...), false
	err = wait.Until(ctx, r.Drain.Timeout, func(ctx context.Context) (wait.Problems, error) {
		var holding []cloud.TargetSet
		problems, err := wait.Gather(ctx, sets, func(ctx context.Context, set cloud.TargetSet) (problems wait.Problems, err error) {
			targets, err := r.Cloud.Targets(ctx, set)
			for _, m := range members {
				if slices.Contains(targets, m.Instance) && (m.Surge || !slices.Contains(attached, set)) {
					problems = append(problems, wait.Problem{
						Object: "Node " + m.Name, Cause: "is still a target of " + set.ID,
						Remedy: "Check the load balancer's controller, or raise drain.timeout above its deregistration delay, then apply again to continue.",
					})
				}
			}
			if mu.Lock(); len(problems) > 0 {
				holding, seen = append(holding, set), true
			}
			mu.Unlock()
			return problems, err
		})
		if err == nil {
			sets = holding
		}
		return problems, err
	})
	if err != nil || seen || !balanced {
		return wait.Fail("Cannot take "+b.names()+" out of its load balancers", err)
	}
	return wait.Sleep(ctx, r.LoadBalancerDelay)
}
