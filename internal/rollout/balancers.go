package rollout

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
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
	all, detached := map[string]string{}, map[string]string{}
	for _, m := range members {
		if all[m.Instance] = m.Name; m.Surge {
			detached[m.Instance] = m.Name
		}
	}
	leaving := drain.Targets{}
	for _, set := range sets {
		leaving[set] = all
	}
	// The group drops a detached instance from its own balancers now, and an attached one only as it ends it.
	for _, arn := range r.group(b.Pool).TargetGroups {
		leaving[cloud.TargetSet{ID: arn}] = detached
	}
	for _, name := range r.group(b.Pool).LoadBalancers {
		leaving[cloud.TargetSet{ID: name, Classic: true}] = detached
	}
	seen, err := drain.AwaitDeregistration(ctx, r.Cloud, r.Drain.Timeout, leaving)
	if err != nil || seen || !balanced {
		return wait.Fail("Cannot take "+b.names()+" out of its load balancers", err)
	}
	return wait.Sleep(ctx, r.LoadBalancerDelay)
}
