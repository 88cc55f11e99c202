//go:build cluster

package scenarios

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// blockersOf plans, and returns those of the one preview.
func blockersOf(tf *labtest.Terraform, args ...string) []problem {
	tf.T.Helper()
	tf.Run(append([]string{"plan", "-out=plan"}, args...)...)
	preview := previewIn(tf)
	require.Equal(tf.T, len(preview.Blockers) == 0, preview.Ready)
	return preview.Blockers
}

func TestThePreviewIsReadyOnlyForWhatItHasLookedAt(t *testing.T) {
	c := labtest.NewWithAWS(t)
	tf := c.Terraform(`
variable "group" { default = "workers" }
variable "selector" { default = null }
variable "new" { default = false }
provider "kubecycle" { eks = { cluster_name = "prod" } }
data "kubecycle_rollout_preview" "this" {
  all_nodes            = true
  auto_scaling_groups  = { (var.group) = "" }
  label_selector       = var.selector
  allow_missing_groups = var.new
  checks               = { errors = { cloudwatch_alarm = "checkout-5xx" } }
}`)
	require.Equal(t, []string{"cluster_missing"}, codesOf(blockersOf(tf)))
	require.Empty(t, blockersOf(tf, "-var=new=true"))

	c.Must(c.CreateNodeGroup(t.Context(), "prod", c.EKS("prod", 0).Group("workers-2026", 1)))
	c.Settled(1)
	c.AWS.Alarms.Set("checkout-5xx", "ALARM")
	missing := blockersOf(tf)
	require.Equal(t, []string{"group_not_found"}, codesOf(missing))
	require.Contains(t, missing[0].Cause, "workers-2026")
	require.Empty(t, blockersOf(tf, "-var=new=true"))

	tf.Env = append(tf.Env, "TF_VAR_group=workers-2026")
	require.Equal(t, []string{"selector_matches_nothing"}, codesOf(blockersOf(tf, "-var=selector=tier=wbe")))
	require.Equal(t, []string{"alarm_firing"}, codesOf(blockersOf(tf)))
	c.AWS.Alarms.Set("checkout-5xx", "OK")

	_, err := c.AWS.Inside.EC2.ModifyInstanceAttribute(t.Context(), &ec2.ModifyInstanceAttributeInput{
		InstanceId: &c.AWS.Instances.Running()[0].ID, DisableApiTermination: &ec2types.AttributeBooleanValue{Value: new(true)},
	})
	c.Must(err)
	c.Install(`---
{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: kubecycle, namespace: kube-system, annotations: {kubecycle.io/stop: freeze}}}`)
	require.Equal(t, []string{"stop_requested", "termination_protection"}, codesOf(blockersOf(tf)))
}

func TestAPreviewThatSelectsNoNodeIsNotReady(t *testing.T) {
	c := labtest.NewWithAWS(t)
	c.Must(c.CreateGroup(t.Context(), lab.Group{Name: "strangers", Size: 1, Image: lab.Silent}))
	c.Must(c.CreateGroup(t.Context(), lab.Group{Name: "idle", Image: lab.Containerd}))
	c.AddNodes(lab.Containerd, "outside")
	tf := c.Terraform("")
	for arguments, codes := range map[string][]string{
		`all_nodes = true, auto_scaling_groups = { strangers = "" }`:                                       {"selector_matches_nothing"},
		`all_nodes = true, auto_scaling_groups = { idle = "" }, label_selector = "kubernetes.io/hostname"`: {"selector_matches_nothing"},
		`launch_template_drift = true`:                          {"selector_matches_nothing"},
		`all_nodes = true, auto_scaling_groups = { idle = "" }`: nil,
	} {
		tf.Configure("data \"kubecycle_rollout_preview\" \"this\" {\n" + strings.ReplaceAll(arguments, ", ", "\n") + "\n}")
		require.Equal(t, codes, codesOf(blockersOf(tf)), arguments)
	}
}

func TestAChangeToACNIThatLacksAPermissionChangesNothing(t *testing.T) {
	c := labtest.New(t)
	c.AddNodes(lab.Docker, "a")
	c.Install(lab.CNI)
	c.Settled(1)
	c.Withhold(kube.Allow("", "pods", "patch"))
	tf := c.Terraform("")
	for _, resource := range []string{
		"resource \"kubecycle_cni_daemonset\" \"this\" {\nname = \"aws-node\"\ncontainer_runtime = \"containerd\"\n}",
		"resource \"kubecycle_cni_migration\" \"this\" {\nfrom = \"kube-system/aws-node\"\nto = \"kube-system/cilium\"\n}",
	} {
		tf.Configure(resource)
		c.Gateway.Reset()
		requirePhrases(t, tf.Plan("-out=plan"), "Apply will refuse", `resources: ["pods"], verbs: [patch]`)
		require.Contains(t, tf.Fails("apply", "plan"), `resources: ["pods"], verbs: [patch]`)
		require.Empty(t, c.Changes())
	}
}

func TestThePolicyFindsAPreviewInAnyModuleAndFailsWithoutOne(t *testing.T) {
	c := labtest.New(t)
	c.AddNodes(lab.Containerd, "a")
	c.Install(lab.Unevictable("db"))
	c.Settled(1)
	tf := c.Terraform(`resource "terraform_data" "other" {}`)
	fails := func(why string) {
		output, err := tryCommand(c, tf, "blockers.sh")
		require.Error(t, err)
		require.Contains(t, output, why)
	}
	fails("plan")
	tf.Plan("-out=plan")
	fails("the plan has no preview")

	c.Must(os.Mkdir(filepath.Join(tf.Dir, "nodes"), 0o750))
	c.Must((&lab.Workspace{Dir: filepath.Join(tf.Dir, "nodes")}).Write(lab.Requirements + `
variable "revision" {}
data "kubecycle_rollout_preview" "this" {
  all_nodes = true
  triggers  = { revision = var.revision }
}`))
	calling := func(revision string) {
		tf.Configure(fmt.Sprintf("resource \"terraform_data\" \"other\" {}\nmodule \"nodes\" {\nsource = \"./nodes\"\nrevision = %s\n}", revision))
		tf.Run("init")
		tf.Plan("-out=plan")
	}
	calling("1")
	require.Equal(t, "budget_needs_every_replica\n", command(c, tf, "blockers.sh"))
	calling("terraform_data.other.id")
	fails("a preview is read only at apply")
}

func TestARolloutThatCouldRenewNothingIsNoSuccess(t *testing.T) {
	c := labtest.NewWithAWS(t)
	c.Must(c.CreateGroup(t.Context(), lab.Group{Name: lab.Workers, Size: 1, Image: lab.Containerd}))
	c.Settled(1)
	rollout := func(arguments string) string {
		return `resource "kubecycle_node_rollout" "this" {
  method = "auto_scaling"
  ` + arguments + `
}
output "complete" { value = kubecycle_node_rollout.this.complete }`
	}
	tf := c.Terraform(rollout(`auto_scaling_groups = { workers = "1" }`))
	require.Contains(t, tf.Apply(), "The roll has no criterion")
	require.False(t, outputOf[bool](tf, "complete"))

	tf.Configure(rollout("auto_scaling_groups = { workers = \"2\" }\nlaunch_template_drift = true"))
	require.Contains(t, tf.Fails("apply", "-auto-approve"), "auto_scaling_groups names version 2")

	c.Must(c.SetImage(t.Context(), lab.Workers, lab.Containerd2))
	tf.Configure(rollout(`auto_scaling_groups = { workers = "2" }`))
	require.Contains(t, tf.Fails("apply", "-auto-approve"), "set launch_template_drift = true")
	c.EditNode(c.NodeNames()[0], func(node *corev1.Node) { node.Annotations["kops.k8s.io/needs-update"] = "" })
	tf.Apply()
	require.Equal(t, map[string]int{lab.Containerd2.Runtime: 1}, c.Runtimes())

	c.EditNode(c.NodeNames()[0], func(node *corev1.Node) { node.Labels["image"] = "old" })
	for _, step := range []struct {
		image    string
		complete bool
	}{{"odl", false}, {"old", true}} { // the second replaces all that it selects
		tf.Configure(rollout(fmt.Sprintf("node_selector = { image = %q }\nmatching = \"image\"", step.image)))
		tf.Apply()
		require.Equal(t, step.complete, outputOf[bool](tf, "complete"))
		tf.EmptyPlan()
	}
}

func TestAMissingPermissionIsAWarningAtPlanAndARefusalAtApply(t *testing.T) {
	c := labtest.NewWithAWS(t)
	c.Must(c.CreateGroup(t.Context(), lab.Group{Name: lab.Workers, Size: 1, Image: lab.Containerd}))
	c.Settled(1)
	tf := c.Terraform(`
resource "kubecycle_node_rollout" "this" {
  method                = "auto_scaling"
  launch_template_drift = true
}
data "kubecycle_rollout_preview" "this" { all_nodes = true }`)
	tf.Apply()
	c.Must(c.SetImage(t.Context(), lab.Workers, lab.Containerd2))
	refuses := func(missing ...string) {
		check := nothingTornDown(c)
		requirePhrases(t, tf.Plan("-out=plan"), append(missing, "Warning: The roll lacks permissions")...)
		require.False(t, previewIn(tf).Ready)
		requirePhrases(t, tf.Fails("apply", "plan"), append(missing, "This run changed nothing.")...)
		check()
	}
	c.Withhold(kube.Allow("", "persistentvolumes", "list"))
	c.Withhold(kube.Allow("", "pods", "watch"))
	c.WithholdInAWS("autoscaling:DescribeLifecycleHooks")
	missing := []string{`resources: ["persistentvolumes"], verbs: [list]`, `resources: ["pods"], verbs: [watch]`, "action autoscaling:DescribeLifecycleHooks"}
	refuses(missing...)

	c.WithholdInAWS("ec2:DescribeLaunchTemplateVersions") // which the refresh needs
	refuses(append(missing, "action ec2:DescribeLaunchTemplateVersions")...)
}

func TestHybridNodesAreRenewedWhereTheirMachineIsKept(t *testing.T) {
	c := labtest.New(t)
	c.Must(c.Nodes.Add(t.Context(), lab.Machine{Name: "rack", Image: lab.Docker, Labels: map[string]string{kube.ComputeTypeLabel: "hybrid"}}))
	c.Install(lab.CNI)
	c.Settled(1)
	tf := c.Terraform(cniWithImage("example.com/cni:v2") + restartingPods("this", cniRef, "") + `
resource "kubecycle_node_rollout" "replacing" {
  method   = "external"
  os_image = "^Other"
}`)
	require.Contains(t, tf.Apply(), "leaves out hybrid nodes: rack")
	require.Equal(t, "example.com/cni:v2", c.PodOn("rack", labtest.CNISelector).Spec.Containers[0].Image)
}

func TestTheWarningsOfTwoClustersAreNotFoldedIntoOne(t *testing.T) {
	c := labtest.New(t)
	c.AddNodes(lab.Docker, "a")
	configuration := ""
	for alias, host := range map[string]string{"first": c.URL, "second": c.Gateway.URL} {
		kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
		c.Must(c.WriteKubeconfig(kubeconfig, host, lab.Applier))
		configuration += fmt.Sprintf(`
provider "kubecycle" {
  alias      = %[1]q
  kubernetes = { config_path = %[2]q }
}
resource "kubecycle_node_runtime_migration" %[1]q {
  provider = kubecycle.%[1]s
  runtime  = "containerd"
  method   = "external"
}`, alias, kubeconfig)
	}
	plan := c.Terraform(configuration).Plan()
	for _, host := range []string{c.URL, c.Gateway.URL} {
		require.Contains(t, plan, "Up to 1 node planned for renewal by external ["+strings.TrimPrefix(host, "https://")+"]")
	}
	require.NotContains(t, plan, "similar warning")
}
