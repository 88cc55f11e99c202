//go:build aws

package scenarios

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// realModules names a folder with checkouts of the modules eks, kms and vpc of terraform-aws-modules. Without it the stand-ins run.
var realModules = os.Getenv("KUBECYCLE_TEST_MODULES")

// onMoto turns off what the real module would fetch from outside, what moto lacks, and a fixed wait.
const onMoto = `module "eks" {
  enable_irsa             = false
  dataplane_wait_duration = "0s"
}`

type moduleExample struct {
	*labtest.Terraform
	cluster *labtest.Cluster
	// text is the example's main.tf.
	text string
}

func withModules(c *labtest.Cluster, name string) moduleExample {
	root := c.T.TempDir()
	dir, modules, mirrors := filepath.Join(root, "example"), filepath.Join(root, "modules"), []string{awsProviderMirror()}
	c.Must(os.CopyFS(dir, os.DirFS(filepath.Join(lab.Root(), "examples", name))))
	if realModules == "" {
		c.Must(os.CopyFS(modules, os.DirFS(filepath.Join("testdata", "registry"))))
	} else {
		c.Must(os.CopyFS(modules, os.DirFS(realModules)))
		c.Must(os.WriteFile(filepath.Join(dir, "override.tf"), []byte(onMoto), 0o600))
		c.AWS.ServeEKSModule("1.34.2-20251120")
		mirrors = append(mirrors, filepath.Join(lab.Root(), ".tools", "modules", "plugins"))
	}
	c.Must(filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".tf" {
			return err
		}
		content, err := os.ReadFile(path)
		c.Must(err)
		relative, err := filepath.Rel(filepath.Dir(path), modules)
		c.Must(err)
		return os.WriteFile(path, registryModule.ReplaceAll(content, []byte(`source = "./`+relative+`/$1/$2"`)), 0o600)
	}))
	text, err := os.ReadFile(filepath.Join(dir, "main.tf"))
	c.Must(err)
	if !strings.Contains(string(text), "required_providers") {
		c.Must(os.WriteFile(filepath.Join(dir, "requirements.tf"), []byte(lab.Requirements), 0o600))
	}
	c.AWS.Alarms.Set("checkout-5xx", "OK")
	return moduleExample{Terraform: c.TerraformIn(dir, mirrors...), cluster: c, text: string(text)}
}

func inNetwork(c *labtest.Cluster, name string) moduleExample {
	network, example := c.Network("prod"), withModules(c, name)
	example.Env = append(example.Env, "TF_VAR_vpc_id="+network.VPC, `TF_VAR_subnet_ids=["`+network.Subnet+`"]`)
	return example
}

func (e moduleExample) write(text string) { e.cluster.Must(e.Write(text)) }

func (e moduleExample) nodeGroups() []string {
	out, err := e.cluster.AWS.Inside.EKS.ListNodegroups(e.T.Context(), &eks.ListNodegroupsInput{ClusterName: new("prod")})
	e.cluster.Must(err)
	return out.Nodegroups
}

func failWebOn(c *labtest.Cluster, image lab.Image) {
	c.Nodes.Behave(func(pod *corev1.Pod, machine lab.Machine, status *corev1.PodStatus) {
		if pod.Labels["app"] == "web" && machine.Image.ID == image.ID {
			lab.CrashLoop(status, 3)
		}
	})
}

func TestEKSModuleUpgradesAManagedGroupBehindAGuard(t *testing.T) {
	const adopted, patch, minor = "-var=release=1.33.5-20251103", "-var=release=1.33.5-20251209", "-var=release=1.34.1-20251209"
	c := labtest.NewWithAWS(t)
	tf := inNetwork(c, "eks-module/managed")
	recipe := strings.Replace(tf.text, `final_soak     = "15m"`, "final_soak = \"1s\"\nsoak = \"0s\"\ndrain = { timeout = \"15s\" }", 1)
	unguarded, _, _ := strings.Cut(tf.text, `resource "kubecycle_node_group_guard"`)
	tf.write(regexp.MustCompile(`(?m)^ {6}(name|iam_role_name|security_group_name) .*$`).ReplaceAllString(unguarded, ""))
	tf.Apply()
	first := tf.nodeGroups()[0]
	_, err := c.AWS.Inside.AutoScaling.SetDesiredCapacity(t.Context(), // as an autoscaler would
		&autoscaling.SetDesiredCapacityInput{AutoScalingGroupName: new("eks-" + first), DesiredCapacity: new(int32(3))})
	c.Must(err)
	c.Install(strings.Replace(lab.Workload("web", 3, 2), "{name: app,", "{name: app, resources: {requests: {cpu: 9}},", 1))
	c.Settled(3)

	tf.write(recipe)
	requirePhrases(t, tf.Plan(patch), "A new guard drains no group that this plan replaces", "no guard holds node group "+first)
	require.Contains(t, tf.Apply(), "1 added, 0 changed, 0 destroyed", "the recipe adopts the group as it is")
	tf.write(strings.Replace(recipe, "min_size     = 1", "min_size = 1\nkey_name = \"other\"", 1))
	requirePhrases(t, tf.Fails("plan"), "in place, with no gate", `launch_template: "1" -> (known after apply)`)
	tf.write(recipe)

	watcher := c.Watch(labtest.Promises{Budgets: map[string]int{"web": 3}, DrainFirst: true})
	failWebOn(c, lab.Patched)
	requirePhrases(t, tf.Fails("apply", "-auto-approve", patch), "raise the new group's size to 3", "was kept, since its replacement was not available")
	require.Equal(t, map[string]int{lab.Containerd.Runtime: 3, lab.Patched.Runtime: 1}, c.Runtimes(), "a failed canary grows nothing")
	c.Nodes.Behave(nil)
	require.Contains(t, tf.Apply(patch), "1 destroyed", "and no role or rule")
	c.Settled(3)
	require.Equal(t, map[string]int{lab.Patched.Runtime: 3}, c.Runtimes())

	failWebOn(c, lab.Containerd2)
	tf.Fails("apply", "-auto-approve", minor)
	requirePhrases(t, tf.Apply(patch), "first, as a rollback")
	c.Settled(3)
	require.Equal(t, map[string]int{lab.Patched.Runtime: 3}, c.Runtimes())
	require.Len(t, tf.nodeGroups(), 1)
	watcher.Kept()
	tf.Run("plan", "-detailed-exitcode", patch)

	c.Nodes.Behave(nil)
	tf.Apply(minor)
	c.Settled(3)
	require.Equal(t, map[string]int{lab.Containerd2.Runtime: 3}, c.Runtimes())

	// The destroy is given the first release, which the plan before it would refuse for a group that keeps its name.
	tf.write(strings.Replace(recipe, "= local.name", `= "workers-1-34-1-20251209"`, 1))
	tf.Env = append(tf.Env, "KUBECYCLE_ALLOW_TEARDOWN=prod")
	tf.Run("destroy", "-auto-approve", adopted)
	require.Empty(t, c.AWS.Instances.Running())
}

func TestEKSModuleRollsASelfManagedGroup(t *testing.T) {
	image := func(image lab.Image) string { return "-var=ami_id=" + image.ID }
	c := labtest.NewWithAWS(t)
	tf := inNetwork(c, "eks-module/self-managed")
	recipe := strings.Replace(tf.text, "launch_template_drift = true", "launch_template_drift = true\nsoak = \"0s\"\ngate_timeout = \"15s\"", 1)
	tf.write(strings.Replace(recipe, "instance_refresh = {}", "", 1))
	tf.Apply(image(lab.Containerd))
	c.Install(strings.Replace(lab.Workload("web", 2, 1), "{name: app,", "{name: app, resources: {requests: {cpu: 9}},", 1))
	c.Settled(2)

	require.Contains(t, tf.Fails("apply", "-auto-approve", image(lab.Patched)), "set instance_refresh = {}")
	group := c.AWS.Instances.Running()[0].Group
	_, err := c.AWS.Inside.AutoScaling.CancelInstanceRefresh(t.Context(), &autoscaling.CancelInstanceRefreshInput{AutoScalingGroupName: &group})
	c.Must(err)
	tf.write(recipe)
	watcher := c.Watch(labtest.Promises{Budgets: map[string]int{"web": 2}, DrainFirst: true})
	tf.Apply(image(lab.Patched))
	require.Equal(t, map[string]int{lab.Patched.Runtime: 2}, c.Runtimes())

	failWebOn(c, lab.Containerd2)
	require.Contains(t, tf.Fails("apply", "-auto-approve", image(lab.Containerd2)), "was kept, since its replacement was not available")
	tf.Apply(image(lab.Patched))
	require.Equal(t, map[string]int{lab.Patched.Runtime: 2}, c.Runtimes())
	watcher.Kept()
	if realModules != "" { // the AWS provider takes a minute to delete a cluster
		tf.Run("destroy", "-auto-approve", image(lab.Patched))
		require.Empty(t, c.AWS.Instances.Running())
	}
}

func TestEKSModuleIsTornDownByTheExample(t *testing.T) {
	c := labtest.NewWithAWS(t)
	tf := withModules(c, "teardown/terraform-aws-eks")
	withoutKubeconfig(tf.Terraform)
	// No chart can be pulled, so the controllers' stand-ins end when what stands for their release is destroyed.
	ended := filepath.Join(tf.Dir, "ended")
	release := regexp.MustCompile(`(?s)resource "helm_release" "karpenter" \{.*?(  depends_on)`)
	text := release.ReplaceAllString(tf.text, "resource \"terraform_data\" \"karpenter\" {\n"+
		"provisioner \"local-exec\" {\nwhen = destroy\ninterpreter = [\"/bin/sh\", \"-c\"]\ncommand = \": > ended\"\n}\n$1")
	tf.write(strings.ReplaceAll(text, "helm_release.", "terraform_data."))
	tf.Apply()

	node := c.AWS.Instances.Running()[0]
	network := &lab.Network{AWS: c.AWS, Cluster: "prod", VPC: node.VPC, Subnet: node.Subnet, NodeSecurityGroup: node.SecurityGroups[0]}
	c.Must(c.RunLoadBalancerController(t.Context(), network))
	c.Must(c.RunKarpenter(t.Context(), network))
	c.RunCNIChurn(network, true)
	c.Install(lab.CNI, lab.LoadBalancerService("web"), lab.NodePool("spot"))
	c.Settled(3)
	c.Eventually("the CNI has made its interfaces", func() bool { return len(leakedInterfaces(c)) >= 6 })
	c.Meanwhile(func(context.Context) error {
		if _, err := os.Stat(ended); err == nil {
			c.StopController(lab.BalancerController)
			c.StopController(lab.Karpenter)
		}
		return nil
	})

	require.Contains(t, tf.Run("destroy", "-auto-approve", "-var=teardown=true"), "Destroy complete")
	require.FileExists(t, ended)
	require.Empty(t, c.AWS.Interfaces.All())
	require.Empty(t, c.AWS.Instances.Running())
}
