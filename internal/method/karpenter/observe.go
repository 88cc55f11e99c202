package karpenter

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Observe awaits a new node only for a record that has a NodeClaim. Karpenter itself launches one only for pods that fit nowhere.
func (m Method) Observe(ctx context.Context, records []step.Open, nodes []*corev1.Node) ([]step.Observation, error) {
	now, err := m.targetOf(ctx, records[0].Pool)
	claims := make([]*NodeClaim, len(records))
	for i := 0; i < len(records) && err == nil; i++ {
		if records[i].Surge {
			if claims[i], err = m.api.NodeClaim(ctx, claimName(records[i].Record)); claims[i] != nil && claims[i].DeletionTimestamp != nil {
				claims[i] = nil
			}
		}
	}
	observations := make([]step.Observation, len(records))
	for i := 0; i < len(records) && err == nil; i++ {
		open, seen := records[i], &observations[i]
		seen.State, err = m.stateOf(ctx, open, claims[i])
		if claims[i] != nil {
			observeClaim(seen, now, claims[i], nodes)
			continue
		}
		for _, node := range nodes {
			surge := slices.ContainsFunc(claims, func(claim *NodeClaim) bool { return claim != nil && claim.isOf(node) })
			if err == nil && !surge && open.MayClaim(node) && node.Labels[kube.NodePoolLabel] == open.Pool {
				candidate := selection.Node{Node: node}
				candidate.Machine.Drift, err = m.driftOfNode(ctx, now, node)
				seen.Candidates = append(seen.Candidates, candidate)
			}
		}
	}
	if err != nil {
		return nil, err
	}
	return observations, nil
}

func (m Method) stateOf(ctx context.Context, open step.Open, surge *NodeClaim) (step.MachineState, error) {
	switch {
	case open.Name == "": // a replacement that never joined
		claim, err := m.api.NodeClaim(ctx, open.Machine)
		if claim == nil {
			return step.Terminated, err
		} else if claim.DeletionTimestamp != nil {
			return step.Terminating, nil
		}
	case open.Live == nil:
		return step.Terminated, nil
	case open.Live.DeletionTimestamp != nil:
		return step.Terminating, nil
	case surge != nil, open.PastSurge(): // from the drain on, Karpenter itself makes up for one that is lost
		return step.Surged, nil
	}
	return step.Serving, nil
}

func (c *NodeClaim) isOf(node *corev1.Node) bool {
	return c.Status.ProviderID != "" && c.Status.ProviderID == node.Spec.ProviderID
}

func (c *NodeClaim) launchFails() bool {
	launched := meta.FindStatusCondition(c.Status.Conditions, "Launched")
	return launched != nil && launched.Status != metav1.ConditionTrue && launched.Reason != "AwaitingReconciliation"
}

// observeClaim holds the drain until Karpenter counts the node as initialized, which includes the removal of its startupTaints.
func observeClaim(seen *step.Observation, now target, claim *NodeClaim, nodes []*corev1.Node) {
	candidate := selection.Node{Machine: now.machineOf(claim)}
	if i := slices.IndexFunc(nodes, claim.isOf); i >= 0 {
		candidate.Node = nodes[i]
	}
	problem := func(code wait.Code, cause, condition string) wait.Problems {
		if found := meta.FindStatusCondition(claim.Status.Conditions, condition); found != nil {
			cause += ": " + strings.TrimSuffix(found.Message, ".")
		}
		return wait.Problems{{Code: code, Object: "NodeClaim " + claim.Name, Cause: cause, Remedy: remedy}}
	}
	switch {
	case candidate.Machine.Drift != "", meta.IsStatusConditionTrue(claim.Status.Conditions, "Launched"):
		seen.Candidates = []selection.Node{candidate}
	case !claim.launchFails():
		seen.Awaited = wait.Problems{{
			Code: "machine_pending", Object: "NodeClaim " + claim.Name, Cause: "has not been launched",
			Remedy: "Check that Karpenter is running, then apply again to continue.",
		}}
	default:
		seen.Awaited, seen.FailedLaunch = problem("launch_failed", "cannot be launched", "Launched"), string(claim.UID)
	}
	if !meta.IsStatusConditionTrue(claim.Status.Conditions, "Initialized") {
		seen.Unsettled = problem("node_starting", "is not initialized", "Initialized")
	}
}

func (m Method) driftOfNode(ctx context.Context, now target, node *corev1.Node) (string, error) {
	if now.pool == nil {
		return "", nil
	}
	claim, err := m.claimOf(ctx, node)
	if claim == nil {
		return "", err
	}
	return now.machineOf(claim).Drift, nil
}

func (m Method) claimOf(ctx context.Context, node *corev1.Node) (*NodeClaim, error) {
	for _, owner := range node.OwnerReferences {
		if owner.Kind == "NodeClaim" {
			return m.api.NodeClaim(ctx, owner.Name)
		}
	}
	return nil, nil
}
