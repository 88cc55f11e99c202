//go:build cluster

package cluster_test

import (
	"testing"

	"github.com/hashicorp/terraform-plugin-testing/helper/resource"
	"github.com/hashicorp/terraform-plugin-testing/knownvalue"
	"github.com/hashicorp/terraform-plugin-testing/plancheck"
	"github.com/hashicorp/terraform-plugin-testing/statecheck"
	"github.com/hashicorp/terraform-plugin-testing/tfjsonpath"
	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func TestCNIDaemonSetLifecycle(t *testing.T) {
	const address = "kubecycle_cni_daemonset.this"
	c := labtest.New(t)
	c.AddNodes(lab.Docker, "a")
	c.Install(lab.CNI)
	c.Settled(1)
	config := func(arguments string) string {
		return providerFor(c) + `resource "kubecycle_cni_daemonset" "this" {
  name = "aws-node"
` + arguments + "\n}"
	}
	// Spelled as people do, none of which may show as a change afterwards.
	upgraded := config(`
  update_strategy   = "ondelete"
  container_runtime = " Containerd "
  sockets           = { containerd = "unix:///var/run/containerd/containerd.sock" }
  images            = { aws-node = "example.com/cni:v1.11.5\n" }
  env               = { aws-node = { WARM_IP_TARGET = 5, UNSET = null } }`)
	watcher := c.Watch(labtest.Promises{CNI: labtest.CNISelector})

	accept(t,
		resource.TestStep{
			Config:      config(`images = { cni = "example.com/cni:2" }`),
			ExpectError: says(`has no container "cni"`, "Use one of: aws-node, init"),
		},
		resource.TestStep{
			Config: config(`namespace = "elsewhere"`), ExpectError: says("Error:", "DaemonSet elsewhere/aws-node does not exist"),
		},
		resource.TestStep{
			Config: config(`container_runtime = "containerd"`),
			ConfigStateChecks: []statecheck.StateCheck{
				stateHas(address, "socket_path", knownvalue.StringExact("/run/containerd/containerd.sock")),
				stateHas(address, "node_label", knownvalue.StringExact("runtime.kubecycle.io/kube-system.aws-node")),
				stateHas(address, "stale_nodes", knownvalue.ListSizeExact(0)),
				stateHas(address, "variants", knownvalue.MapExact(map[string]knownvalue.Check{
					"docker": exactStrings(map[string]string{"daemonset": "aws-node-docker", "socket_path": "/var/run/dockershim.sock"}),
				})),
			},
		},
		resource.TestStep{ResourceName: address, ImportState: true, ImportStateId: "kube-system/aws-node", ImportStateVerify: true},
		resource.TestStep{ResourceName: address, ImportState: true, ImportStateKind: resource.ImportBlockWithResourceIdentity},
		resource.TestStep{ResourceName: address, ImportState: true, ImportStateId: "aws-node", ExpectError: says("write namespace/name")},
		resource.TestStep{
			Config: upgraded,
			ConfigPlanChecks: resource.ConfigPlanChecks{
				PreApply: []plancheck.PlanCheck{plancheck.ExpectUnknownValue(address, tfjsonpath.New("ref"))},
			},
			ConfigStateChecks: []statecheck.StateCheck{
				stateHas(address, "stale_nodes", knownvalue.ListExact([]knownvalue.Check{knownvalue.StringExact("a")})),
			},
		},
		resource.TestStep{
			PreConfig:        func() { c.AddNodes(lab.Docker, "late"); c.PodOn("late", labtest.CNISelector) },
			Config:           upgraded,
			ConfigPlanChecks: plansTo(address, plancheck.ResourceActionUpdate),
		},
		resource.TestStep{
			PreConfig:        func() { c.Settled(2); watcher.Kept(); c.Install(lab.CNI) },
			Config:           upgraded,
			ConfigPlanChecks: plansTo(address, plancheck.ResourceActionUpdate),
		},
	)
	require.Equal(t, "example.com/cni:v1.11.5", c.DaemonSets()["aws-node"].Spec.Template.Spec.Containers[0].Image)
	require.Contains(t, c.DaemonSets(), "aws-node-docker")
}
