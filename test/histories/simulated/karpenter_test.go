package simulated

import (
	"context"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/method/karpenter"
	"github.com/kubecycle/terraform-provider-kubecycle/test/histories"
)

// Here each group is a NodePool, which launches only for a NodeClaim or for a pod that fits nowhere.

const (
	nodePoolLabel  = "karpenter.sh/nodepool"
	hashAnnotation = "karpenter.sh/nodepool-hash"
)

func (w *world) onKarpenter() bool { return w.methods[0] == histories.Karpenter }

func (g *group) hash() map[string]string {
	return map[string]string{hashAnnotation: strconv.Itoa(len(g.images))}
}

func (w *world) groupNamed(name string) *group {
	return w.groups[slices.IndexFunc(w.groups, func(g *group) bool { return g.name == name })]
}

// provision launches in the pool that is being drained, and only a node that works: no roll can keep Karpenter from launching others.
func (w *world) provision() {
	if !w.onKarpenter() {
		return
	}
	pool, coming := w.groups[0], false
	for _, m := range w.where(func(m *machine) bool { return !m.terminating() }) {
		coming = coming || !m.joined && m.image != histories.NeverJoins
		if m.node != nil && m.node.Spec.Unschedulable {
			pool = m.group
		}
	}
	image := pool.images[len(pool.images)-1]
	works := (image == histories.OldKubelet || image == histories.NewKubelet) && !w.daemons[histories.CNI].Broken && !w.daemons[histories.Agent].Broken
	if works && !coming && len(w.podsOn(nil)) > 0 {
		w.launch(pool)
	}
}

// register copies to a new Node what Karpenter does.
func (m *machine) register() {
	if m.claim != nil {
		m.node.Labels[nodePoolLabel], m.node.Annotations = m.group.name, maps.Clone(m.claim.Annotations)
		m.node.Finalizers, m.node.OwnerReferences = []string{"karpenter.sh/termination"}, []metav1.OwnerReference{{Kind: "NodeClaim", Name: m.claim.Name}}
	}
}

func (w *world) byClaim(name string) *machine {
	if found := w.where(func(m *machine) bool { return m.claim != nil && m.claim.Name == name && !m.gone() }); len(found) > 0 {
		return found[0]
	}
	return nil
}

func condition(kind string, holds bool) metav1.Condition {
	return metav1.Condition{Type: kind, Status: map[bool]metav1.ConditionStatus{true: metav1.ConditionTrue, false: metav1.ConditionUnknown}[holds]}
}

func (c *connection) NodePool(ctx context.Context, name string) (*karpenter.NodePool, error) {
	defer c.lock()()
	pool := &karpenter.NodePool{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: c.groupNamed(name).hash()}}
	pool.Spec.Template.Spec, pool.Status.Conditions = karpenter.Spec{}, []metav1.Condition{condition("Ready", true)}
	return pool, c.read(ctx)
}

func (c *connection) NodeClaim(ctx context.Context, name string) (*karpenter.NodeClaim, error) {
	defer c.lock()()
	err := c.read(ctx)
	m := c.byClaim(name)
	if m == nil || err != nil {
		return nil, err
	}
	claim := *m.claim
	claim.Annotations = maps.Clone(claim.Annotations)
	claim.Status = karpenter.Status{ProviderID: "aws:///" + m.zone + "/" + m.id, Conditions: []metav1.Condition{
		condition("Launched", true), condition("Initialized", m.node != nil && m.image != histories.NeverReady),
	}}
	if m.terminating() {
		claim.DeletionTimestamp = new(metav1.Now())
	}
	return &claim, nil
}

// No pool has limits, and no launch fails.
func (*connection) NodeClaims(context.Context, string) ([]karpenter.NodeClaim, error) {
	return nil, nil
}
func (*connection) EC2NodeClass(context.Context, string) (*karpenter.EC2NodeClass, error) {
	return nil, nil
}
func (*connection) LastWarning(context.Context, string) (string, error) { return "", nil }

func (c *connection) CreateNodeClaim(ctx context.Context, claim karpenter.NodeClaim) error {
	defer c.lock()()
	return c.loseReply("a new claim", c.write(ctx, "", "", func() {
		if c.byClaim(claim.Name) == nil {
			g := c.groupNamed(claim.Labels[nodePoolLabel])
			m := c.launch(g)
			version, _ := strconv.Atoi(claim.Annotations[hashAnnotation])
			m.claim, m.version, m.image = &claim, version, g.images[version-1]
		}
	}))
}

func (c *connection) RemoveAnnotations(ctx context.Context, name string, keys ...string) error {
	defer c.lock()()
	return c.loseReply("a claim", c.write(ctx, "", "", func() {
		if m := c.byClaim(name); m != nil {
			maps.DeleteFunc(m.claim.Annotations, func(key, _ string) bool { return slices.Contains(keys, key) })
		}
	}))
}

func (c *connection) DeleteNodeClaim(ctx context.Context, name string) error {
	defer c.lock()()
	return c.loseReply("a claim", c.deleteClaim(ctx, c.byClaim(name)))
}

func (c *connection) deleteClaim(ctx context.Context, m *machine) error {
	if m == nil || m.terminating() {
		return c.read(ctx)
	}
	return c.write(ctx, histories.Terminate, m.id, func() { c.terminate(m, 0) })
}

func (c *connection) Node(ctx context.Context, ref kube.NodeRef) (*corev1.Node, error) {
	return c.client.Node(ctx, ref)
}

func (c *connection) PodsOn(ctx context.Context, nodes ...string) ([]*corev1.Pod, error) {
	return c.client.PodsOn(ctx, nodes...)
}
