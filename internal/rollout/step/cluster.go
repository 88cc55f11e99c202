package step

import (
	"context"
	"encoding/json"
	"errors"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/balancer"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/check"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/evacuate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/forecast"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Cluster is a roll's way to Kubernetes. It reads each DaemonSet once, until Forget.
type Cluster struct {
	*kube.Client
	*forecast.Forecaster
	// Relabel, unless it is nil, gives nodes the labels that the same apply is going to.
	Relabel func(context.Context, []*corev1.Node) ([]*corev1.Node, error)

	// Balancers is set by the roll.
	Balancers balancer.View
	// These are nil in a plan.
	Lease     *kube.Lease
	Probes    *check.Probes
	Settler   *daemonset.Settler
	evacuator *evacuate.Evacuator

	mu       wait.Mutex
	families map[types.NamespacedName]*daemonset.Family
	daemons  health.Daemons

	withoutHostname sync.Map // of bool, by the UID of a node
}

// Reading is for one plan.
func Reading(client *kube.Client) *Cluster {
	return &Cluster{Client: client, Forecaster: &forecast.Forecaster{Client: client}}
}

// Holding is for one run. It watches what it reads of the whole cluster until ctx ends.
func Holding(ctx context.Context, lease *kube.Lease) *Cluster {
	c := Reading(lease.Watching(ctx))
	c.Patient = true
	c.Lease = lease
	c.Probes = check.NewProbes(lease)
	c.Settler = &daemonset.Settler{Lease: lease, Client: c.Client}
	c.evacuator = &evacuate.Evacuator{Client: c.Client, Forecaster: c.Forecaster}
	return c
}

// StartMovingBack is as on an evacuate.Evacuator.
func (c *Cluster) StartMovingBack(ctx context.Context, node kube.NodeRef, options evacuate.Options) (*evacuate.Retreat, error) {
	return c.evacuator.StartMovingBack(ctx, node, options)
}

// Forget has the next calls read the cluster again.
func (c *Cluster) Forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.families, c.daemons = nil, nil
	c.Forecaster.Forget()
}

// Records returns the ConfigMap of the open records.
func (c *Cluster) Records() kube.Records[json.RawMessage] {
	return kube.Records[json.RawMessage]{Client: c.Client, Name: record.ConfigMap}
}

// AllNodes lists them.
func (c *Cluster) AllNodes(ctx context.Context) ([]*corev1.Node, error) {
	nodes, err := c.Nodes(ctx, labels.Everything())
	if err != nil || c.Relabel == nil {
		return nodes, err
	}
	return c.Relabel(ctx, nodes)
}

// Node implements gate.Reader.
func (c *Cluster) Node(ctx context.Context, ref kube.NodeRef) (*corev1.Node, error) {
	node, err := c.Client.Node(ctx, ref)
	if node == nil || c.Relabel == nil {
		return node, err
	}
	relabelled, err := c.Relabel(ctx, []*corev1.Node{node})
	if err != nil {
		return nil, err
	}
	return relabelled[0], nil
}

// DeleteNode never deletes a successor of the same name.
func (c *Cluster) DeleteNode(ctx context.Context, ref kube.NodeRef) error {
	err := c.CoreV1().Nodes().Delete(ctx, ref.Name, *metav1.NewPreconditionDeleteOptions(string(ref.UID)))
	if apierrors.IsConflict(err) {
		return nil
	}
	return kube.IgnoreNotFound("delete node "+ref.Name, err)
}

// VisitPods implements gate.Reader.
func (c *Cluster) VisitPods(ctx context.Context, namespace, labelSelector string, visit func(*corev1.Pod)) error {
	if c.IsWatching() && namespace == metav1.NamespaceAll && labelSelector == "" {
		return c.FollowPods(ctx, visit)
	}
	return c.Client.VisitPods(ctx, namespace, labelSelector, visit)
}

// WorkloadStatus implements gate.Reader.
func (c *Cluster) WorkloadStatus(ctx context.Context, workload drain.Workload) (drain.WorkloadStatus, error) {
	return workload.Status(ctx, c.Client, c.Balancers)
}

// Daemons implements gate.Reader.
func (c *Cluster) Daemons(ctx context.Context) (health.Daemons, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.daemons == nil {
		all, err := c.DaemonSets(ctx, func(*appsv1.DaemonSet) bool { return true })
		if err != nil {
			return nil, err
		}
		c.daemons = health.DaemonsOf(all)
	}
	return c.daemons, nil
}

// Family is daemonset.ErrNotFound for a DaemonSet that does not exist, and so are the methods that use it.
func (c *Cluster) Family(ctx context.Context, key types.NamespacedName) (*daemonset.Family, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if family := c.families[key]; family != nil {
		return family, nil
	}
	family, err := daemonset.Load(ctx, c.Client, key)
	if err != nil {
		return nil, err
	}
	if c.families == nil {
		c.families = map[types.NamespacedName]*daemonset.Family{}
	}
	c.families[key] = family
	return family, nil
}

// podsOf looks at one node, or at all when only is empty.
func (c *Cluster) podsOf(ctx context.Context, key types.NamespacedName, only string) (family *daemonset.Family, pods daemonset.Pods, err error) {
	if family, err = c.Family(ctx, key); err != nil {
		return nil, nil, err
	}
	if only == "" {
		pods, err = family.Pods(ctx)
	} else {
		pods, err = family.PodsOn(ctx, only)
	}
	return family, pods, err
}

// HasStalePod is about one node.
func (c *Cluster) HasStalePod(ctx context.Context, key types.NamespacedName, node string) (bool, error) {
	family, pods, err := c.podsOf(ctx, key, node)
	return err == nil && len(family.Stale(pods, node)) > 0, err
}

// DaemonSetRevision changes when the pods' content does.
func (c *Cluster) DaemonSetRevision(ctx context.Context, key types.NamespacedName) (string, error) {
	family, err := c.Family(ctx, key)
	if err != nil {
		return "", err
	}
	return family.Ref(), nil
}

// DaemonSetProblems implements gate.Reader.
func (c *Cluster) DaemonSetProblems(ctx context.Context, key types.NamespacedName, node *corev1.Node) (wait.Problems, error) {
	family, err := c.Family(ctx, key)
	if errors.Is(err, daemonset.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	pods, err := family.PodsOn(ctx, node.Name)
	return family.NotReadyOn(pods, node), err
}

// DeleteStalePods has the controller make the node's pods of these DaemonSets anew, where they are stale.
func (c *Cluster) DeleteStalePods(ctx context.Context, keys []types.NamespacedName, node string) error {
	for _, key := range keys {
		// A controller that has not seen the template yet would recreate the old pod.
		family, err := daemonset.LoadObserved(ctx, c.Client, key)
		if err != nil {
			return err
		}
		pods, err := family.PodsOn(ctx, node)
		if err != nil {
			return err
		}
		if err := wait.Each(ctx, family.Stale(pods, node), c.DeletePod); err != nil {
			return err
		}
	}
	return nil
}
