//go:build cluster

package cluster_test

import (
	"fmt"
	"testing"

	"github.com/hashicorp/terraform-plugin-testing/helper/resource"
	"github.com/hashicorp/terraform-plugin-testing/plancheck"
	"github.com/hashicorp/terraform-plugin-testing/terraform"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/hook"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func TestNodeHookLifecycle(t *testing.T) {
	c := labtest.New(t)
	c.AddNodes(lab.Docker, "a")
	c.AddNodes(lab.Containerd, "b")
	const address = "kubecycle_node_hook.setup[0]"
	// The version comes from another resource, so it is unknown whenever it changes.
	configuration := func(version string) string {
		return providerFor(c) + fmt.Sprintf(`
resource "terraform_data" "version" { input = %q }
resource "kubecycle_node_hook" "setup" {
  count       = 1
  name        = "setup"
  image       = " example.com/setup:1 "
  command     = ["sh", "-c", "echo $(date) $$ $A", terraform_data.version.output]
  environment = { A = "$(B)", EMPTY = "" }
  triggers    = {}
  lifecycle { create_before_destroy = true }
}`, version)
	}
	var before []string
	accept(t,
		resource.TestStep{Config: configuration("1")},
		resource.TestStep{
			PreConfig: func() {
				before = c.PodNames(hook.Label)
				require.Len(t, before, 2)
				c.Nodes.Behave(func(_ *corev1.Pod, machine lab.Machine, status *corev1.PodStatus) {
					if machine.Name == "late" {
						lab.HoldInInit(status, corev1.ContainerState{
							Terminated: &corev1.ContainerStateTerminated{ExitCode: 100, Message: "no such package"},
						})
					}
				})
				c.AddNodes(lab.Containerd, "late")
				require.False(t, kube.PodReady(c.PodOn("late", hook.Label)))
			},
			RefreshState: true, ExpectNonEmptyPlan: true,
			Check: resource.TestCheckResourceAttr("kubecycle_node_hook.setup.0", "failed_nodes.late", "exit code 100"),
		},
		resource.TestStep{
			Config:      configuration("1"),
			ExpectError: says("Hook setup failed", "On node late: exit code 100", "no such package", "2 of 3 nodes"),
		},
		resource.TestStep{
			PreConfig: func() {
				c.Nodes.Behave(nil)
				_, err := c.Kube.AppsV1().DaemonSets("kube-system").Patch(t.Context(), "kubecycle-hook-setup",
					types.StrategicMergePatchType,
					[]byte(`{"spec": {"template": {"spec": {"initContainers": [{"name": "hook", "image": "example.com/edited"}]}}}}`),
					metav1.PatchOptions{})
				c.Must(err)
			},
			Config: configuration("1"), ConfigPlanChecks: plansTo(address, plancheck.ResourceActionUpdate),
		},
		resource.TestStep{
			Config: configuration("1"), Taint: []string{address},
			ConfigPlanChecks: plansTo(address, plancheck.ResourceActionCreateBeforeDestroy),
		},
		resource.TestStep{
			PreConfig: func() { require.Subset(t, c.PodNames(hook.Label), before, "nothing so far runs the hook again") },
			Config:    configuration("2"), ConfigPlanChecks: plansTo(address, plancheck.ResourceActionUpdate),
			Check: func(*terraform.State) error {
				for _, node := range []string{"a", "b", "late"} {
					require.Equal(t, "2", c.PodOn(node, hook.Label).Spec.InitContainers[0].Command[3])
				}
				return nil
			},
		},
	)
	require.Empty(t, c.DaemonSets())
}

func TestHooksRefuseBadInputWithoutACluster(t *testing.T) {
	t.Parallel()
	const node, boot = `resource "kubecycle_node_hook"`, `data "kubecycle_boot_hook"`
	var steps []resource.TestStep
	for _, bad := range []struct{ block, argument, message string }{
		{node, `command = ["apt-get install nfs-common"]`, "No shell splits the command"},
		{node, `environment = { "A=B" = "x" }`, "is not the name of an environment variable"},
		{node, `environment = { A = "\u0000" }`, "a NUL character"},
		{node, `max_parallel = "0%"`, "at least 1 node at a time"},
		{boot, `runtime = "cri-o"`, "is not one of auto, docker, containerd"},
		{boot, `requires = ["a.service\nExecStart=/bin/false"]`, "is not the name of one systemd unit"},
		{boot, `before = ["containerd"]`, "cannot run before containerd.service"},
	} {
		steps = append(steps, resource.TestStep{
			Config:   fmt.Sprintf("%s \"bad\" {\n name = \"bad\"\n image = \"busybox\"\n %s\n}", bad.block, bad.argument),
			PlanOnly: true, ExpectError: says(bad.message),
		})
	}
	accept(t, steps...)
}

func TestBootHookRendersWithoutACluster(t *testing.T) {
	t.Parallel()
	const address = "data.kubecycle_boot_hook.setup"
	accept(t, resource.TestStep{
		Config: `
resource "terraform_data" "image" { input = "busybox" }
data "kubecycle_boot_hook" "setup" {
  name     = "setup"
  image    = terraform_data.image.output
  runtime  = " Containerd"
  requires = ["chronyd"]
}`,
		Check: resource.ComposeAggregateTestCheckFunc(
			resource.TestMatchResourceAttr(address, "systemd_unit", says(
				"Requires=chronyd.service", "Before=kubelet.service", "TimeoutStartSec=900",
				"docker.io/library/busybox:latest", "$$ctr run", "RequiredBy=kubelet.service")),
			resource.TestMatchResourceAttr(address, "script", says("#!/bin/sh", "systemctl restart kubecycle-hook-setup.service")),
		),
	})
}

func TestNodeHookImport(t *testing.T) {
	const address = "kubecycle_node_hook.setup"
	c := labtest.New(t)
	c.AddNodes(lab.Containerd, "a")
	accept(t,
		resource.TestStep{Config: providerFor(c) + `resource "kubecycle_node_hook" "setup" {
  name          = "setup"
  image         = "example.com/setup:1"
  command       = ["sh", "-c", "echo $(date) $$"]
  environment   = { A = "$(B)" }
  node_selector = { "kubernetes.io/hostname" = "a" }
}`},
		resource.TestStep{
			ResourceName: address, ImportState: true, ImportStateId: "kube-system/setup", ImportStateVerify: true, ImportStateVerifyIgnore: []string{"notice"},
		},
		resource.TestStep{ResourceName: address, ImportState: true, ImportStateKind: resource.ImportBlockWithResourceIdentity},
		resource.TestStep{ResourceName: address, ImportState: true, ImportStateId: "setup", ExpectError: says("does not name a hook")},
		resource.TestStep{
			ResourceName: address, ImportState: true, ImportStateId: "kube-system/other",
			ExpectError: says("non-existent remote object"),
		},
	)
}
