//go:build cluster

package cluster_test

import (
	"fmt"
	"testing"

	"github.com/hashicorp/terraform-plugin-testing/helper/resource"
	"github.com/hashicorp/terraform-plugin-testing/knownvalue"
	"github.com/hashicorp/terraform-plugin-testing/plancheck"
	"github.com/hashicorp/terraform-plugin-testing/statecheck"
	"github.com/hashicorp/terraform-plugin-testing/tfjsonpath"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func TestCNIMigrationLifecycle(t *testing.T) {
	const address = "kubecycle_cni_migration.this"
	c := labtest.New(t)
	c.AddNodes(lab.Docker, "a")
	c.Install(lab.CNI)
	c.Settled(1)
	config := func(from, to string) string {
		return providerFor(c) + fmt.Sprintf("resource \"kubecycle_cni_migration\" \"this\" {\n from = %q\n to = %q\n}", from, to)
	}
	forward, watcher := config("kube-system/aws-node", "kube-system/cilium"), c.Watch(labtest.Promises{CNI: labtest.CNISelector})
	imports := func(id string) resource.TestStep {
		return resource.TestStep{ResourceName: address, ImportState: true, ImportStateId: id, ImportStateVerify: true}
	}
	refused := func(step resource.TestStep, phrase string) resource.TestStep {
		step.ExpectError = says(phrase)
		return step
	}
	accept(t,
		resource.TestStep{Config: config("aws-node", "kube-system/cilium"), ExpectError: says("write namespace/name")},
		resource.TestStep{Config: config("kube-system/aws-node", " kube-system/aws-node@1"), ExpectError: says("name the same DaemonSet")},
		resource.TestStep{Config: config("kube-system/aws", "kube-system/cilium"), ExpectError: says("kube-system/aws does not exist", "Nothing was changed")},
		resource.TestStep{
			Config: forward,
			ConfigPlanChecks: resource.ConfigPlanChecks{PreApply: []plancheck.PlanCheck{
				plancheck.ExpectKnownValue(address, tfjsonpath.New("old_nodes"), knownvalue.StringExact("kubecycle.io/cni=kube-system.aws-node")),
				plancheck.ExpectKnownValue(address, tfjsonpath.New("node_affinity").AtMapKey("kube-system/cilium"), knownvalue.StringExact(
					`{"requiredDuringSchedulingIgnoredDuringExecution":{"nodeSelectorTerms":[{"matchExpressions":[`+
						`{"key":"kubecycle.io/cni","operator":"NotIn","values":["kube-system.aws-node"]},`+
						`{"key":"eks.amazonaws.com/compute-type","operator":"NotIn","values":["fargate","hybrid","auto"]}]}]}}`)),
			}},
			ConfigStateChecks: []statecheck.StateCheck{stateHas(address, "nodes", exactStrings(map[string]string{"a": "kube-system/aws-node"}))},
		},
		imports("kube-system/aws-node, kube-system/cilium"),
		refused(imports("kube-system/aws-node"), "Give two DaemonSets"),
		refused(imports("kube-system/aws,kube-system/cilium"), "does not exist"),
		resource.TestStep{
			PreConfig: func() {
				_, err := c.Kube.AppsV1().DaemonSets("kube-system").Patch(t.Context(), "aws-node", types.MergePatchType,
					[]byte(`{"spec":{"updateStrategy":{"type":"OnDelete"},"template":{"spec":{"affinity":null}}}}`), metav1.PatchOptions{})
				c.Must(err)
				c.AddNodes(lab.Docker, "late")
				c.Settled(2)
			},
			Config: forward, ConfigPlanChecks: plansTo(address, plancheck.ResourceActionUpdate),
			ConfigStateChecks: []statecheck.StateCheck{stateHas(address, "nodes", knownvalue.MapSizeExact(2))},
		},
	)
	require.Nil(t, daemonset.CNIRequirement(c.DaemonSets()["aws-node"]), "no other CNI would serve the nodes that join")
	require.Contains(t, c.Node("late").Labels, daemonset.CNILabel)
	watcher.Kept()
}
