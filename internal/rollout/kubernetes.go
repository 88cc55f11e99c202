package rollout

import (
	"context"
	"encoding/json"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/check"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/evacuate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/forecast"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// RecordsName is the ConfigMap in kube-system that holds the open records.
const RecordsName = "kubecycle-rollout"

// Reading returns a real cluster for one plan. It reads each DaemonSet once.
func Reading(client *kube.Client) Cluster {
	return &reader{Client: client, Forecaster: &forecast.Forecaster{Client: client}}
}

type reader struct {
	*kube.Client
	*forecast.Forecaster

	mu       wait.Mutex
	families map[types.NamespacedName]*daemonset.Family
	daemons  health.Daemons
}

func (c *reader) Daemons(ctx context.Context) (health.Daemons, error) {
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

func (c *reader) family(ctx context.Context, key types.NamespacedName) (*daemonset.Family, error) {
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

func (c *reader) Nodes(ctx context.Context) ([]*corev1.Node, error) {
	return c.Client.Nodes(ctx, labels.Everything())
}

func (c *reader) NodesWithStalePod(ctx context.Context, key types.NamespacedName, only string) (sets.Set[string], error) {
	family, err := c.family(ctx, key)
	if err != nil {
		return nil, err
	}
	var pods daemonset.Pods
	if only == "" {
		pods, err = family.Pods(ctx)
	} else {
		pods, err = family.PodsOn(ctx, only)
	}
	stale := sets.New[string]()
	for node := range pods {
		if len(family.Stale(pods, node)) > 0 {
			stale.Insert(node)
		}
	}
	return stale, err
}

func (c *reader) DaemonSetRevision(ctx context.Context, key types.NamespacedName) (string, error) {
	family, err := c.family(ctx, key)
	if err != nil {
		return "", err
	}
	return family.Ref(), nil
}

func (c *reader) DaemonSetProblems(ctx context.Context, key types.NamespacedName, node *corev1.Node) (wait.Problems, error) {
	family, err := c.family(ctx, key)
	if errors.Is(err, daemonset.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	pods, err := family.PodsOn(ctx, node.Name)
	return family.NotReadyOn(pods, node), err
}

func (c *reader) NotRecreatedOn(ctx context.Context, key types.NamespacedName, node *corev1.Node) (wait.Problems, error) {
	family, err := c.family(ctx, key)
	if err != nil {
		return nil, err
	}
	return family.NotRecreatedOn(node), nil
}

func (c *reader) WorkloadStatus(ctx context.Context, workload drain.Workload) (drain.WorkloadStatus, error) {
	return workload.Status(ctx, c.Client)
}

func (c *reader) records() kube.Records[json.RawMessage] {
	return kube.Records[json.RawMessage]{Client: c.Client, Name: RecordsName}
}

func (c *reader) Records(ctx context.Context) (map[string]json.RawMessage, error) {
	return c.records().LoadText(ctx)
}

// Holding returns a real cluster for one run. It watches what it reads of the whole cluster until ctx ends.
func Holding(ctx context.Context, lease *kube.Lease) Locked {
	client := lease.Watching(ctx)
	forecaster := &forecast.Forecaster{Client: client, Patient: true}
	return &holder{
		reader: reader{Client: client, Forecaster: forecaster}, lease: lease, settler: daemonset.Settler{Lease: lease, Client: client},
		evacuator: &evacuate.Evacuator{Client: client, Forecaster: forecaster}, probes: check.NewProbes(lease),
	}
}

type holder struct {
	reader
	lease     *kube.Lease
	settler   daemonset.Settler
	evacuator *evacuate.Evacuator
	probes    *check.Probes
}

func (c *holder) VisitPods(ctx context.Context, namespace, labelSelector string, visit func(*corev1.Pod)) error {
	if namespace == metav1.NamespaceAll && labelSelector == "" {
		return c.FollowPods(ctx, visit)
	}
	return c.Client.VisitPods(ctx, namespace, labelSelector, visit)
}

func (c *holder) Poll(ctx context.Context) ([]*corev1.Node, error) {
	c.mu.Lock()
	c.families, c.daemons = nil, nil
	c.mu.Unlock()
	c.Forget()
	return c.FollowNodes(ctx)
}

func (c *holder) StopRequested() (string, bool) { return c.lease.StopRequested() }

func (c *holder) Probes() *check.Probes { return c.probes }

func (c *holder) WriteRecords(ctx context.Context, set map[string]json.RawMessage, remove []string) error {
	return c.records().Write(ctx, set, remove)
}

func (c *holder) DeleteNode(ctx context.Context, ref kube.NodeRef) error {
	err := c.CoreV1().Nodes().Delete(ctx, ref.Name, *metav1.NewPreconditionDeleteOptions(string(ref.UID)))
	if apierrors.IsConflict(err) { // its name has a successor
		return nil
	}
	return kube.IgnoreNotFound("delete node "+ref.Name, err)
}

func (c *holder) Evacuate(node kube.NodeRef, options evacuate.Options) evacuate.Evacuation {
	return c.evacuator.Start(node, options)
}

func (c *holder) RestorePods(ctx context.Context) error { return drain.RestorePods(ctx, c.Client) }

func (c *holder) DeleteStalePods(ctx context.Context, key types.NamespacedName, node string) error {
	// A controller that has not seen the template yet would recreate the old pod.
	family, err := daemonset.LoadObserved(ctx, c.Client, key)
	if err != nil {
		return err
	}
	pods, err := family.PodsOn(ctx, node)
	if err != nil {
		return err
	}
	return wait.Each(ctx, family.Stale(pods, node), c.DeletePod)
}

func (c *holder) SettleDaemonSet(ctx context.Context, key types.NamespacedName) error {
	return c.settler.Settle(ctx, key)
}
