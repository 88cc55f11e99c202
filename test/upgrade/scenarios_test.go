//go:build cluster

package upgrade

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// scenario is a run of a release, and what must hold once the built provider has finished it.
// Recordings depend on build and operator: for another cluster, add another scenario.
type scenario struct {
	name  string
	build func(*site)
	// operator renews a drained node, under the external method.
	operator func(ctx context.Context, c *site, node string) error

	// The release runs the recorded commands on the configuration. The built provider runs with the variables' defaults.
	configuration string
	recorded      []string
	// exit says how the last command fails, if it does. Then only the situation at its end is tested, after fix.
	exit string
	fix  func(*site)

	// These pick the first step that matches them. The steps before from only set the scene.
	from, sample, interruptAt string

	promises          labtest.Promises
	launched, running int
	verify            func(c *site, left view)
}

func (s scenario) destroys() bool { return s.recorded[len(s.recorded)-1] == "destroy" }

const (
	firstRollMark = "kubecycle.io/rollout-marks"
	endOfCanary   = "DELETE /api/v1/namespaces/kube-system/configmaps/kubecycle-rollout"
)

var (
	// A resource that is killed in its first apply has no state. One that was paused first has its pending nodes.
	atCreate = []string{"apply"}
	atUpdate = []string{"apply -var=paused=true", "apply"}
)

var scenarios = []scenario{
	{
		name: "split", build: dockerNodes("a", "b"), configuration: cniDaemonSet(`container_runtime = "containerd"`), recorded: atCreate,
		sample: "controller-revision-hash", promises: keeping(2), verify: requireSplit,
	},
	{
		name: "split-rolling-update", build: dockerNodes("a"), recorded: atCreate,
		configuration: cniDaemonSet(`container_runtime = "containerd"`, `update_strategy   = "RollingUpdate"`),
		promises:      labtest.Promises{CNI: labtest.CNISelector}, verify: requireSplit,
	},
	{
		name: "surge", build: dockerGroup(2, lab.Containerd), configuration: migration(1, 0), recorded: atCreate,
		from: firstRollMark, sample: "DetachInstances", promises: keeping(2), launched: 4, running: 2, verify: requireMigrated(2),
	},
	{
		name: "no-surge", build: dockerGroup(2, lab.Containerd), configuration: migration(0, 1), recorded: atUpdate,
		from: firstRollMark, sample: `"ending":true|"step":"renew"`, promises: keeping(1), launched: 4, running: 2, verify: requireMigrated(2),
	},
	{
		name: "batch-of-two", build: dockerGroup(3, lab.Containerd), configuration: migration(1, 1), recorded: atCreate,
		from: endOfCanary, sample: "/eviction", promises: keeping(2), launched: 6, running: 3, verify: requireMigrated(3),
	},
	{
		name: "broken-replacement", build: dockerGroup(2, lab.Broken), configuration: migration(1, 0),
		recorded: []string{"apply -var=gate_timeout=8s"}, exit: "a gate failed",
		fix:      func(c *site) { c.Must(c.SetImage(c.T.Context(), lab.Workers, lab.Containerd)) },
		promises: keeping(2), launched: 5, running: 2, verify: requireMigrated(2),
	},
	{
		name: "ctrl-c-in-a-gate", build: dockerGroup(1, lab.Containerd), configuration: migration(1, 0), recorded: atCreate,
		interruptAt: "scale-down-disabled", exit: "Ctrl-C", promises: keeping(1), launched: 2, running: 1, verify: requireMigrated(1),
	},
	{
		name: "restart-pods", build: dockerNodes("a", "b"), configuration: restartPods, recorded: atUpdate,
		sample: "DELETE /api/v1/namespaces/kube-system/pods", promises: keepingWorkloads, verify: requireRestarted,
	},
	{
		name: "unhealthy-after-restart", build: dockerNodes("a", "b"), configuration: restartPods,
		recorded: []string{"apply -var=gate_timeout=8s -var=image=example.com/cni" + lab.BrokenTag}, exit: "a gate failed",
		promises: keepingWorkloads, verify: requireRestarted,
	},
	{
		name: "external", build: containerdNodes, operator: upgradeOrReplace, configuration: external, recorded: atCreate,
		sample: "/eviction", promises: keepingWorkloads, verify: requireUpgraded,
	},
	{
		name: "start-first", build: loneReplica, operator: upgradeOrReplace, configuration: startFirst, recorded: atCreate,
		sample: "/pods/", promises: labtest.Promises{MinInService: 1}, verify: requireOneReplica,
	},
	{
		name: "cni-migration", build: dockerNodes("a", "b"), configuration: cniMigration, recorded: atCreate,
		sample: "topologySpreadConstraints", promises: keeping(2), verify: requireConfined,
	},
	{
		name: "cluster-teardown", build: busyEKS, configuration: clusterGuard, recorded: []string{"apply", "destroy"},
		from: "progress.", sample: "stopped-for-teardown", launched: 1, running: 1, verify: requireTornDown,
	},
	{
		name: "group-teardown", build: eksWithSpareNode, configuration: groupGuard, recorded: []string{"apply", "destroy"},
		from: "node-group-marks", sample: "/eviction", promises: keeping(1), launched: 1, running: 1, verify: requireGroupEmptied,
	},
}

// keepingWorkloads leaves out the CNI, whose pods a rollout may be meant to restart.
var keepingWorkloads = labtest.Promises{Budgets: map[string]int{"web": 1}, MinInService: 1}

func keeping(inService int) labtest.Promises {
	return labtest.Promises{CNI: labtest.CNISelector, Budgets: map[string]int{"web": 1}, MinInService: inService, DrainFirst: true}
}

// upgradeOrReplace does one to each node, since their records end in different ways.
func upgradeOrReplace(ctx context.Context, c *site, node string) error {
	if node == "a" {
		return c.Nodes.Change(ctx, node, func(machine *lab.Machine) { machine.Image = lab.Containerd2 })
	}
	return errors.Join(c.Nodes.Remove(ctx, node), c.Nodes.Add(ctx, lab.Machine{Name: "after-" + node, Image: lab.Containerd2}))
}

func cniDaemonSet(arguments ...string) string {
	return `
resource "kubecycle_cni_daemonset" "aws_node" {
  name = "aws-node"

  ` + strings.Join(arguments, "\n  ") + "\n}\n"
}

const rollVariables = `
variable "paused" { default = false }
variable "gate_timeout" { default = "2m" }
`

func migration(surge, unavailable int) string {
	return rollVariables + cniDaemonSet(`container_runtime = "containerd"`) + fmt.Sprintf(`
resource "kubecycle_node_runtime_migration" "this" {
  runtime             = "containerd"
  method              = "auto_scaling"
  max_surge           = %d
  max_unavailable     = %d
  wait_for_daemonsets = [kubecycle_cni_daemonset.aws_node.ref]
  paused              = var.paused
  gate_timeout        = var.gate_timeout
}
`, surge, unavailable)
}

const newCNIImage = "example.com/cni:v1.11.5"

var restartPods = rollVariables + `variable "image" { default = "` + newCNIImage + `" }
` + cniDaemonSet(`images = { aws-node = var.image }`) + `
resource "kubecycle_node_rollout" "this" {
  daemonsets   = [kubecycle_cni_daemonset.aws_node.ref]
  method       = "restart_pods"
  paused       = var.paused
  gate_timeout = var.gate_timeout
}
`

const external = `
resource "kubecycle_node_runtime_migration" "this" {
  runtime         = "containerd"
  runtime_version = ">= 2.0"
  method          = "external"
  gate_timeout    = "2m"
}
`

const startFirst = `
resource "kubecycle_node_runtime_migration" "this" {
  runtime         = "containerd"
  runtime_version = ">= 2.0"
  method          = "external"
  gate_timeout    = "2m"
  drain           = { start_replacements_first = true }
}
`

const cniMigration = `
resource "kubecycle_cni_migration" "this" {
  from = "kube-system/aws-node"
  to   = "kube-system/cilium"
}
`

const clusterGuard = `
provider "kubecycle" { allow_teardown = ["prod"] }

resource "kubecycle_eks_teardown_guard" "this" { cluster_name = "prod" }
`

const groupGuard = `
provider "kubecycle" { allow_teardown = ["prod/nodes"] }

resource "kubecycle_node_group_guard" "this" {
  cluster_name       = "prod"
  auto_scaling_group = "nodes"
}
`
