package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
)

const impatient = `# Simulated nodes boot at once, so a bad one need not be given 15 minutes.
resource "kubecycle_node_rollout" "nodes" {
  gate_timeout = "1m"
}
`

const instructions = `
The cluster is up, with the configuration of docs/guides/first-roll.md applied. In a new shell:

  cd %s && . ./env.sh
  kubectl get nodes -o wide
  kubectl kubecycle check

To patch the nodes, put one of these AMIs into terraform.tfvars, and run terraform apply:

  %s  what they run now
  %s  a good patch
  %s  one whose nodes never turn Ready; local_override.tf gives up on them after a minute

To AWS this is the EKS cluster prod. It has a load balancer, and its CNI leaks network interfaces.
To tear it down, add this to main.tf, apply, and run KUBECYCLE_ALLOW_TEARDOWN=prod terraform destroy:

  resource "kubecycle_eks_teardown_guard" "this" {
    cluster_name = "prod"
    depends_on   = [aws_autoscaling_group.nodes]
  }

Ctrl-C here removes everything.
`

// stayUp hands the cluster to the user until Ctrl-C.
func (d *demo) stayUp(ctx context.Context) {
	var network *lab.Network
	d.do(func() (err error) {
		network, err = lab.NewNetwork(ctx, d.AWS, "prod")
		return err
	})
	d.do(func() error { return d.CreateEKSCluster(ctx, network.Cluster, network.Subnet) })
	d.configure(ctx, "try", d.example("launch-template"), filepath.Join(lab.Root(), ".tools", "aws", "plugins"))
	if d.err != nil {
		return
	}
	d.write("terraform.tfvars", fmt.Sprintf("image_id   = %q\nsubnet_ids = [%q]\n", lab.Containerd.ID, network.Subnet))
	d.write("local_override.tf", impatient)
	d.write("env.sh", d.environment())
	d.do(func() error { return d.runCLI(ctx, false, "apply", "-auto-approve") })
	d.inhabit(ctx, network)
	d.do(func() error {
		fmt.Printf(instructions, d.workspace.Dir, lab.Containerd.ID, lab.Patched.ID, lab.Broken.ID)
		<-ctx.Done()
		return nil
	})
}

func (d *demo) inhabit(ctx context.Context, network *lab.Network) {
	cni := strings.Replace(lab.CNI, "{path: /var/run/dockershim.sock}", "{path: /run/containerd/containerd.sock}", 1)
	d.do(func() error { return d.Settle(ctx, 2) })
	d.do(func() error { return d.RunLoadBalancerController(ctx, network) })
	d.RunCNIChurn(network, true)
	d.do(func() error { return d.Apply(ctx, cni+lab.Workload("web", 3, 2)+lab.LoadBalancerService("web")) })
	d.do(func() error { return d.Settle(ctx, 2) })
}

func (d *demo) write(name, content string) {
	d.do(func() error { return os.WriteFile(filepath.Join(d.workspace.Dir, name), []byte(content), 0o600) })
}

// environment is a script that points Terraform, kubectl and the plugin at the local cluster.
func (d *demo) environment() string {
	script := "export PATH=" + shellescape.Quote(filepath.Dir(d.workspace.CLI)+":"+pluginFolder()) + ":\"$PATH\"\n"
	for _, variable := range append(d.workspace.Env, "KUBECONFIG="+d.Kubeconfig()) {
		if name, value, _ := strings.Cut(variable, "="); !slices.Contains([]string{"TF_INPUT", "TF_IN_AUTOMATION", "TF_CLI_ARGS"}, name) {
			script += "export " + name + "=" + shellescape.Quote(value) + "\n"
		}
	}
	return script
}
