package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/sweep"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
)

func (d *demo) teardown(ctx context.Context) {
	d.say("Next, a teardown: an EKS cluster with a load balancer, a Karpenter node, two volumes and a CNI that leaks network interfaces")
	var network *lab.Network
	d.do(func() error { return d.Reset(ctx) })
	d.do(func() (err error) {
		network, err = lab.NewNetwork(ctx, d.AWS, "prod")
		return err
	})
	d.do(func() error { return d.populate(ctx, network) })

	d.say("As things are, its security group and its VPC could not be deleted")
	d.showLeftovers(ctx, network)

	d.say("The configuration")
	const configuration = `provider "kubecycle" {
  eks = { cluster_name = "prod" }
}

resource "kubecycle_eks_teardown_guard" "this" {
  cluster_name   = "prod"
  delete_volumes = true
}
`
	d.do(func() error { _, err := fmt.Print(configuration); return err })
	d.configure(ctx, "teardown", configuration)
	d.do(func() error { return d.runCLI(ctx, false, "apply", "-auto-approve") })

	d.say("A destroy that is not allowed fails at plan")
	d.do(func() error {
		fmt.Println("$ terraform destroy -auto-approve")
		if d.runCLI(ctx, true, "destroy", "-auto-approve") == nil {
			return errors.New("the destroy was not refused")
		}
		return ctx.Err()
	})

	d.say("With KUBECYCLE_ALLOW_TEARDOWN=prod, the plan lists what will go")
	d.do(func() error {
		d.workspace.Env = append(d.workspace.Env, "KUBECYCLE_ALLOW_TEARDOWN=prod")
		return nil
	})
	d.terraform(ctx, "plan", "-destroy", "-out=teardown.tfplan")
	d.terraform(ctx, "apply", "teardown.tfplan")

	d.say("Now the nodes, the cluster and the VPC are deleted, as the AWS provider would")
	d.do(func() error { return network.DeleteGroup(ctx, "nodes") })
	d.do(func() error { return network.DeleteCluster(ctx) })
	d.do(func() error { return network.Delete(ctx) })
	d.do(func() error {
		_, err := fmt.Printf("%s is gone, and the account has %s left. Of the cluster's there is only what the plan named:\n",
			network.VPC, wait.Count(len(d.AWS.Interfaces.All()), "network interface"))
		return err
	})
	d.do(func() error {
		found, err := d.AWS.Inside.EC2.DescribeVolumes(ctx, &ec2.DescribeVolumesInput{Filters: cloud.Filter("tag-key", "CSIVolumeName")})
		if err != nil {
			return err
		}
		for _, volume := range found.Volumes {
			fmt.Printf("EBS volume %s (%d GiB)\n", *volume.VolumeId, *volume.Size)
		}
		return nil
	})
}

func (d *demo) populate(ctx context.Context, network *lab.Network) error {
	network.Detailed = true
	d.RunCNIChurn(network, true)
	return errors.Join(
		d.CreateEKSCluster(ctx, network.Cluster, network.Subnet),
		d.CreateGroup(ctx, network.Group("nodes", 2)),
		d.RunLoadBalancerController(ctx, network),
		d.RunKarpenter(ctx, network),
		d.Apply(ctx, lab.CNI+lab.LoadBalancerService("web")+lab.NodePool("spot")),
		d.RunEBSController(ctx, network),
		d.Apply(ctx, lab.Workload("web", 2, 1)+lab.Stateful("cache", "delete", 20, "")+lab.Stateful("orders", "retain", 500, "")),
		d.Settle(ctx, 3))
}

// showLeftovers first waits for the controllers to have made theirs.
func (d *demo) showLeftovers(ctx context.Context, network *lab.Network) {
	d.do(func() error {
		url := d.AWS.URL
		client, err := cloud.NewClient(ctx, cloud.Config{
			Region: awsproxy.Region, AccessKey: awsproxy.InsideKey, SecretKey: "lab",
			Endpoints: cloud.Endpoints{APIGateway: url, AutoScaling: url, EC2: url, EKS: url, ELB: url, ELBv2: url, IAM: url, STS: url},
		})
		if err != nil {
			return err
		}
		var findings sweep.Findings
		err = wait.Until(ctx, time.Minute, func(ctx context.Context) (wait.Problems, error) {
			found, err := sweep.Find(ctx, client, sweep.Scope{Cluster: network.Cluster, VPC: network.VPC, Parts: sweep.Everything &^ sweep.ClusterGroup})
			findings = found
			if len(findings.Of(sweep.Interfaces)) < 6 || !slices.ContainsFunc(findings, func(f sweep.Finding) bool { return f.Kind == sweep.Rule }) {
				return wait.Problems{{Object: "The controllers", Cause: "have not caught up"}}, err
			}
			return nil, err
		})
		for _, finding := range findings {
			fmt.Println(finding)
		}
		return err
	})
}
