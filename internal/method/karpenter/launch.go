package karpenter

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Karpenter deletes a NodeClaim for which there is no capacity.
const (
	mostAttempts    = 3
	betweenAttempts = 10 * time.Second
)

// launches makes one claim at a time, so that two cannot both take the last of a pool's limits.
type launches struct {
	wait.Mutex
	byClaim map[string]attempts
}

type attempts struct {
	count int
	last  time.Time
}

// claimName follows from the record, which is stored before the claim is created.
func claimName(open record.Record) string {
	return fmt.Sprintf("%s-%.5x", strings.TrimRight(fmt.Sprintf("%.50s", open.Pool), "-."), sha256.Sum256([]byte(open.ID)))
}

// SurgeObstacles implements rollout.Method.
func (m Method) SurgeObstacles(ctx context.Context, node selection.Node) (wait.Problems, error) {
	pool, err := m.nodePool(ctx, m.Pool(node))
	if err != nil || m.Pool(node) == "" {
		return nil, err
	}
	_, obstacles, err := m.roomIn(ctx, m.Pool(node), pool, node.Node)
	return obstacles, err
}

// roomIn returns what is left of the pool's limits, or why no claim can be made for one more node like this one.
func (m Method) roomIn(ctx context.Context, name string, pool *NodePool, node *corev1.Node) (corev1.ResourceList, wait.Problems, error) {
	problem := func(code wait.Code, cause, remedy string) wait.Problems {
		return wait.Problems{{Code: code, Object: "NodePool " + name, Cause: cause + ", so no node can be launched ahead of a drain", Remedy: remedy}}
	}
	const orWait = "Unless max_surge is above zero, the roll goes on, and pods wait for Karpenter to launch one."
	switch {
	case pool == nil || pool.DeletionTimestamp != nil:
		return nil, problem("node_pool_cannot_surge", "does not exist in "+apiVersion, orWait), nil
	case pool.Spec.Replicas != nil:
		return nil, problem("node_pool_cannot_surge", "is static", orWait), nil
	}
	if choice := pool.mustChoose(node); choice != "" {
		cause := "no longer allows the " + choice + " of node " + node.Name + ", and only Karpenter can choose another for its pods"
		return nil, problem("node_pool_cannot_surge", cause, orWait), nil
	}
	if len(pool.Spec.Limits) == 0 {
		return nil, nil, nil
	}
	claims, err := m.api.NodeClaims(ctx, name)
	left := leftOf(pool.Spec.Limits, claims)
	if short := shortOf(left, node.Status.Capacity); short != "" && err == nil {
		limit := pool.Spec.Limits[short]
		return nil, problem("node_pool_at_limit", fmt.Sprintf("would pass its limit of %s %s", &limit, short), "Raise the limit by one node. "+orWait), nil
	}
	return left, nil, err
}

// mustChoose names what a claim cannot leave open. A zone must suit the pods' spreads, and only AWS picks an instance type itself.
func (pool *NodePool) mustChoose(node *corev1.Node) string {
	for _, unmet := range pool.requirements().unmet(node.Labels) {
		switch class := pool.class(); {
		case unmet.label() == corev1.LabelTopologyZone:
			return "zone"
		case class.Group != awsGroup && class.isOfType(unmet.label()):
			return "instance type"
		}
	}
	return ""
}

func (m Method) createClaim(ctx context.Context, _ *step.Cluster, open record.Record, _ step.MachineState) (wait.Problems, error) {
	m.launches.Lock()
	defer m.launches.Unlock()
	name := claimName(open)
	tried := m.launches.byClaim[name]
	if existing, err := m.api.NodeClaim(ctx, name); err != nil || existing != nil { // it is new, or an earlier one is still being deleted
		return nil, err
	}
	if tried.count > 0 && (tried.count >= mostAttempts || time.Since(tried.last) < betweenAttempts) {
		deleted := m.whyDeleted(ctx, name)
		if tried.count >= mostAttempts {
			return nil, deleted
		}
		return deleted, nil
	}
	claim, problems, err := m.claimFor(ctx, open, tried.count > 0)
	if err != nil || len(problems) > 0 {
		return problems, err
	}
	if err = m.api.CreateNodeClaim(ctx, claim); err == nil {
		m.launches.byClaim[name] = attempts{count: tried.count + 1, last: time.Now()}
	}
	return nil, err
}

func (m Method) whyDeleted(ctx context.Context, claim string) wait.Problems {
	warning, _ := m.api.LastWarning(ctx, claim) // it only adds to the message
	return wait.Problems{{
		Code: "launch_failed", Object: "Karpenter", Cause: "has deleted NodeClaim " + claim + ": " + cmp.Or(warning, "its log says why"),
		Remedy: "Fix the cause, or let the NodePool use more instance types, then apply again to continue.",
	}}
}

func (m Method) claimFor(ctx context.Context, open record.Record, isRetry bool) (claim NodeClaim, _ wait.Problems, _ error) {
	node, err := m.api.Node(ctx, open.NodeRef)
	if node == nil {
		return claim, wait.Problems{{Code: "machine_pending", Object: "Node " + open.Name, Cause: "is gone"}}, err
	}
	now, err := m.targetOf(ctx, open.Pool)
	if err != nil {
		return claim, nil, err
	}
	from := origin{pool: now.pool, node: node, isRetry: isRetry}
	var problems wait.Problems
	from.left, problems, err = m.roomIn(ctx, open.Pool, now.pool, node)
	if err != nil || len(problems) > 0 {
		return claim, problems, err
	}
	if problems := now.notReady(); len(problems) > 0 {
		return claim, problems, nil
	}
	if from.claim, err = m.claimOf(ctx, node); err == nil {
		from.pods, err = m.api.PodsOn(ctx, node.Name)
	}
	if err != nil {
		return claim, nil, err
	}
	claim, err = from.newClaim(claimName(open))
	return claim, nil, err
}
