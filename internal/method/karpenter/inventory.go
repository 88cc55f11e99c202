package karpenter

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Inventory implements selection.Inventory for node_claim_drift. A node's machine is its NodeClaim, and its group the NodePool.
type Inventory struct{ method Method }

// NewInventory makes no call.
func NewInventory(api API) Inventory { return Inventory{Method{api: api}} }

// Locate leaves out the nodes that are not Karpenter's.
func (inv Inventory) Locate(ctx context.Context, nodes []selection.Node, _ []record.Record) error {
	claims, err := inv.claimsOf(ctx, nodes)
	if err != nil {
		return err
	}
	targets := map[string]target{}
	for i, node := range nodes {
		claim := claims[node.Spec.ProviderID]
		if claim == nil {
			nodes[i].Machine = selection.Machine{Excluded: true}
			continue
		}
		pool := claim.Labels[kube.NodePoolLabel]
		if _, known := targets[pool]; !known {
			if targets[pool], err = inv.method.targetOf(ctx, pool); err != nil {
				return err
			}
		}
		nodes[i].Machine = targets[pool].machineOf(claim)
	}
	return nil
}

// claimsOf gives those that have been launched by their provider ids.
func (inv Inventory) claimsOf(ctx context.Context, nodes []selection.Node) (map[string]*NodeClaim, error) {
	if len(nodes) == 1 {
		claim, err := inv.method.claimOf(ctx, nodes[0].Node)
		return map[string]*NodeClaim{nodes[0].Spec.ProviderID: claim}, err
	}
	claims, err := inv.method.api.NodeClaims(ctx, "")
	byProviderID := map[string]*NodeClaim{}
	for i, claim := range claims {
		if claim.Status.ProviderID != "" {
			byProviderID[claim.Status.ProviderID] = &claims[i]
		}
	}
	return byProviderID, err
}

// Compare implements selection.Inventory.
func (inv Inventory) Compare(ctx context.Context, pool string, launch record.Launch) (selection.Machine, error) {
	now, err := inv.method.targetOf(ctx, pool)
	if now.launches(launch) {
		return selection.Machine{}, err
	}
	return selection.Machine{Drift: "drifted"}, err
}

// Populated implements selection.Inventory.
func (Inventory) Populated(context.Context) ([]string, error) { return nil, nil }

// Refusals implements selection.Inventory.
func (Inventory) Refusals(context.Context, []*corev1.Node) (wait.Problems, error) { return nil, nil }
