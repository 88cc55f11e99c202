//go:build cluster

package cluster_test

import (
	"context"
	"testing"

	"github.com/hashicorp/terraform-plugin-testing/helper/resource"
	"github.com/hashicorp/terraform-plugin-testing/plancheck"
	"github.com/hashicorp/terraform-plugin-testing/statecheck"
	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func TestNodeRuntimeMigrationLifecycle(t *testing.T) {
	const address = "kubecycle_node_runtime_migration.this"
	c := labtest.New(t)
	c.AddNodes(lab.Containerd, "a")
	c.WhenDrained(func(ctx context.Context, node string) error {
		return c.Nodes.Change(ctx, node, func(m *lab.Machine) { m.Image = lab.Containerd2 })
	})
	config := func(paused string) string {
		return providerFor(c) + `resource "kubecycle_node_runtime_migration" "this" {
  runtime         = "containerd"
  runtime_version = ">= 2.0, != 2.2.3"
  method          = "External"
  soak            = "0s"
  paused          = ` + paused + "\n}"
	}
	accept(t,
		resource.TestStep{Config: config("true"), ConfigStateChecks: []statecheck.StateCheck{
			stateHas(address, "pending_nodes", exactStrings(map[string]string{
				"a": "runtime containerd://1.7.27, want containerd >= 2.0, != 2.2.3",
			})),
		}},
		resource.TestStep{
			Config:            config("false"),
			ConfigStateChecks: []statecheck.StateCheck{stateHas(address, "pending_nodes", exactStrings(nil))},
		},
		resource.TestStep{
			PreConfig: func() { c.AddNodes(lab.Docker, "late") }, Config: config("false"),
			ConfigPlanChecks: plansTo(address, plancheck.ResourceActionUpdate),
		},
	)
	require.Equal(t, map[string]int{lab.Containerd2.Runtime: 2}, c.Runtimes())
}

func TestNodeRolloutLifecycle(t *testing.T) {
	const address = "kubecycle_node_rollout.this"
	c := labtest.New(t)
	c.AddNodes(lab.Docker, "a", "b")
	config := providerFor(c) + `resource "kubecycle_node_rollout" "this" {
  kubelet_version     = ">= 1.33"
  method              = "annotate"
  max_nodes_per_apply = 1
}`
	accept(t,
		resource.TestStep{Config: config, ExpectNonEmptyPlan: true, ConfigStateChecks: []statecheck.StateCheck{
			stateHas(address, "pending_nodes", exactStrings(map[string]string{"b": "kubelet v1.32.9-eks-113cf36, want >= 1.33"})),
		}},
		resource.TestStep{
			Config: config, ConfigStateChecks: []statecheck.StateCheck{stateHas(address, "pending_nodes", exactStrings(nil))},
		},
	)
	require.Contains(t, c.Node("b").Annotations, "kops.k8s.io/needs-update")
}
