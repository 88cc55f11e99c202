package hook

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Status is a hook as the cluster has it.
type Status struct {
	Installed Hook
	// Ref differs from the wanted hook's when another version is installed, or none yet.
	Ref    string
	Holder string
	// Failed gives a reason by node.
	Failed map[string]string
	// Pending gives a reason for each node that waits for an apply. A node that has just joined needs none.
	Pending map[string]string
}

// Inspect only reads. It returns nil when the hook is not installed.
func Inspect(ctx context.Context, client *kube.Client, h Hook) (*Status, error) {
	set, err := h.get(ctx, client)
	if err != nil || !h.owns(set) {
		return nil, err
	}
	revision := set.Spec.Template.Annotations[revisionAnnotation]
	status := &Status{
		Installed: h.installedIn(set), Ref: h.key() + "@" + revision, Holder: set.Annotations[holderAnnotation],
		Failed: map[string]string{}, Pending: map[string]string{},
	}
	nodes, err := status.Installed.progressOf(ctx, client, set, revision)
	for _, p := range nodes {
		switch {
		case p.silent():
		case p.stage == failed:
			status.Failed[p.node.Name] = p.fault.reason
		case p.stage == outdated, p.stage == running && p.pod.Spec.SchedulerName == heldScheduler:
			status.Pending[p.node.Name] = "has not run this version"
		case p.stage == absent && time.Since(p.node.CreationTimestamp.Time) > grace:
			status.Pending[p.node.Name] = "has no pod of the hook"
		}
	}
	return status, err
}

// Forecast only reads. It returns the nodes on which Run would run the hook, and what would stop it.
func Forecast(ctx context.Context, client *kube.Client, h Hook) (nodes []string, blockers wait.Problems, err error) {
	set, err := h.get(ctx, client)
	if err != nil {
		return nil, nil, err
	}
	if set != nil && !h.owns(set) {
		return nil, wait.Problems{h.foreign()}, nil
	}
	namespace, err := client.CoreV1().Namespaces().Get(ctx, h.Namespace, metav1.GetOptions{})
	if err := kube.IgnoreNotFound("read namespace "+h.Namespace, err); err != nil {
		return nil, nil, err
	}
	if level := namespace.Labels[enforceLabel]; level != "" && level != "privileged" {
		blockers = append(blockers, h.forbidden("its level is "+level))
	}
	all, err := h.progressOf(ctx, client, set, h.revision())
	for _, p := range all {
		if p.stage != done {
			nodes = append(nodes, p.node.Name)
		}
	}
	return nodes, blockers, err
}
