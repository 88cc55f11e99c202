package sweep_test

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/sweep"
)

type tags = map[string]string

var prod = sweep.Scope{Cluster: "prod", VPC: "vpc-1", SecurityGroups: []string{"sg-given"}, Parts: sweep.Everything}

func owned(cluster string, pairs ...string) tags {
	all := tags{"kubernetes.io/cluster/" + cluster: "owned"}
	for pair := range slices.Chunk(pairs, 2) {
		all[pair[0]] = pair[1]
	}
	return all
}

func controllers(cluster string) tags {
	return tags{"elbv2.k8s.aws/cluster": cluster, "ingress.k8s.aws/stack": "shop/web"}
}

func cniInterface(instance string, change func(*sweep.Resource)) sweep.Resource {
	eni := sweep.Resource{
		Kind: sweep.Interface, Description: "aws-K8S-" + instance, State: "available", Uses: []string{"sg-prod"},
		Tags: tags{"node.k8s.amazonaws.com/instance_id": instance, "node.k8s.amazonaws.com/createdAt": time.Now().Format(time.RFC3339)},
	}
	if change != nil {
		change(&eni)
	}
	return eni
}

func attachedTo(instance string) func(*sweep.Resource) {
	return func(eni *sweep.Resource) {
		eni.State, eni.Attachment = "in-use", sweep.Attachment{ID: "eni-attach-1", Instance: instance}
	}
}

func inGroups(groups ...string) func(*sweep.Resource) {
	return func(eni *sweep.Resource) { eni.Uses = groups }
}

func tagged(key, value string) func(*sweep.Resource) {
	return func(eni *sweep.Resource) { eni.Tags[key] = value }
}

// verdictOn classifies one resource in a VPC that prod shares with prod-2 and with hand-made things.
func verdictOn(r sweep.Resource) sweep.Verdict {
	resources := []sweep.Resource{
		{Kind: sweep.SecurityGroup, ID: "sg-prod", Tags: owned("prod")},
		{Kind: sweep.SecurityGroup, ID: "sg-other", Tags: owned("prod-2")},
		{Kind: sweep.SecurityGroup, ID: "sg-both", Tags: owned("prod", "kubernetes.io/cluster/prod-2", "owned")},
		{Kind: sweep.SecurityGroup, ID: "sg-given"},
		{Kind: sweep.SecurityGroup, ID: "sg-database"},
		{Kind: sweep.SecurityGroup, ID: "sg-balancer", Tags: controllers("prod")},
		{Kind: sweep.Instance, ID: "i-a", State: "running", Tags: owned("prod")},
		{Kind: sweep.Instance, ID: "i-b", State: "running", Tags: owned("prod-2")},
		{Kind: sweep.Instance, ID: "i-c", State: "running"},
		{Kind: sweep.Instance, ID: "i-e", State: "shutting-down", Tags: owned("prod")},
		{Kind: sweep.Instance, ID: "i-f", State: "terminated", Tags: owned("prod-2")},
		{Kind: sweep.LoadBalancer, ID: "arn:hand-made"},
		r,
	}
	resources[len(resources)-1].ID = "subject"
	for i := range resources {
		if resources[i].VPC == "" {
			resources[i].VPC = "vpc-1"
		}
	}
	for _, finding := range sweep.Classify(sweep.Inventory{Resources: resources}, prod) {
		if finding.ID == "subject" {
			return finding.Verdict
		}
	}
	return ""
}

func TestKnowsEveryFingerprint(t *testing.T) {
	controller := owned("prod", "eks:eni:owner", "eks-vpc-resource-controller")
	for name, r := range map[string]sweep.Resource{
		"stock CNI interface":       cniInterface("i-dead", nil),
		"in a group that was given": cniInterface("i-dead", inGroups("sg-given")),
		"under custom networking":   cniInterface("i-a", inGroups("sg-database")),
		"with the cluster's name":   cniInterface("i-dead", func(eni *sweep.Resource) { eni.Uses, eni.Tags["cluster.k8s.amazonaws.com/name"] = nil, "prod" }),
		"trunk":                     {Kind: sweep.Interface, State: "available", Description: "aws-k8s-trunk-eni", Tags: controller},
		"branch, in its pod's group": {
			Kind: sweep.Interface, State: "available", Description: "aws-k8s-branch-eni", Tags: controller, Uses: []string{"sg-database"},
		},
		"Cilium's": {
			Kind: sweep.Interface, State: "available", Description: "Cilium-CNI (i-dead)", Uses: []string{"sg-prod"},
			Tags: tags{"io.cilium/cilium-managed": "true", "io.cilium/cluster-name": "default"},
		},
		"controller's load balancer": {Kind: sweep.LoadBalancer, Tags: controllers("prod")},
		"Gateway's load balancer":    {Kind: sweep.LoadBalancer, Tags: tags{"elbv2.k8s.aws/cluster": "prod", "gateway.k8s.aws.nlb/stack": "shop/edge"}},
		"classic load balancer":      {Kind: sweep.ClassicLoadBalancer, Tags: owned("prod", "kubernetes.io/service-name", "shop/web")},
		"target group":               {Kind: sweep.TargetGroup, Tags: controllers("prod")},
		"classic balancer's group": {
			Kind: sweep.SecurityGroup, Name: "k8s-elb-a1", Description: "Security group for Kubernetes ELB a1 (shop/web)", Tags: owned("prod"),
		},
		"shared backend group": {
			Kind: sweep.SecurityGroup, Name: "k8s-traffic-prod-1f", Tags: tags{"elbv2.k8s.aws/cluster": "prod", "elbv2.k8s.aws/resource": "backend-sg"},
		},
		"EKS's group":              {Kind: sweep.SecurityGroup, Name: "eks-cluster-sg-prod-1", Tags: owned("prod", "aws:eks:cluster-name", "prod")},
		"rule in the nodes' group": {Kind: sweep.Rule, Parent: "sg-prod", Uses: []string{"sg-balancer"}},
		"controller's rule, wherever": {
			Kind: sweep.Rule, Parent: "sg-database", Uses: []string{"sg-balancer"}, Description: "elbv2.k8s.aws/targetGroupBinding=shared",
		},
		"Karpenter's instance":           {Kind: sweep.Instance, State: "running", Tags: owned("prod", "karpenter.sh/nodepool", "default")},
		"instance that a rollout surged": {Kind: sweep.Instance, State: "running", Tags: tags{"kubecycle.io/detached-from": "nodes", "kubecycle.io/cluster": "prod"}},
	} {
		require.Equal(t, sweep.Delete, verdictOn(r), name)
	}
	require.Equal(t, sweep.DeleteOnTermination, verdictOn(cniInterface("i-a", attachedTo("i-a"))))
	require.Equal(t, sweep.DeleteOnTermination, verdictOn(cniInterface("i-c", attachedTo("i-c"))))
	require.Equal(t, sweep.Await, verdictOn(cniInterface("i-e", attachedTo("i-e"))))
	require.Equal(t, sweep.Protected, verdictOn(sweep.Resource{Kind: sweep.LoadBalancer, Tags: controllers("prod"), Protection: "has deletion protection"}))
}

func TestLeavesEveryDecoy(t *testing.T) {
	for name, r := range map[string]sweep.Resource{
		"in another VPC":                     cniInterface("i-dead", func(eni *sweep.Resource) { eni.VPC = "vpc-2" }),
		"in another cluster's group":         cniInterface("i-dead", inGroups("sg-other")),
		"in both clusters' groups":           cniInterface("i-dead", inGroups("sg-prod", "sg-other")),
		"in a group that two clusters own":   cniInterface("i-dead", inGroups("sg-both")),
		"in nobody's group":                  cniInterface("i-dead", inGroups("sg-database")),
		"named for a longer cluster":         cniInterface("i-dead", tagged("cluster.k8s.amazonaws.com/name", "prod-2")),
		"named in another letter case":       cniInterface("i-dead", tagged("cluster.k8s.amazonaws.com/name", "Prod")),
		"marked hands-off":                   cniInterface("i-dead", tagged("node.k8s.amazonaws.com/no_manage", "true")),
		"of another cluster's live instance": cniInterface("i-b", attachedTo("i-b")),
		"of another cluster's dead instance": cniInterface("i-f", nil),
		"about to be attached to a stranger": cniInterface("i-c", nil),
		"moved to another instance":          cniInterface("i-dead", attachedTo("i-c")),
		"a user's, tagged by the CNI": cniInterface("i-dead", func(eni *sweep.Resource) {
			eni.Description, eni.Tags["cluster.k8s.amazonaws.com/name"] = "static address", "prod"
		}),
		"with the description alone": cniInterface("i-dead", func(eni *sweep.Resource) { eni.Tags = nil }),
		"described in lower case":    cniInterface("i-dead", func(eni *sweep.Resource) { eni.Description = "aws-k8s-i-dead" }),
		"managed by a service":       cniInterface("i-dead", func(eni *sweep.Resource) { eni.Manager = "an AWS service" }),
		"a primary interface":        cniInterface("i-a", func(eni *sweep.Resource) { attachedTo("i-a")(eni); eni.Attachment.Primary = true }),
		"of a Cilium with no name": {
			Kind: sweep.Interface, State: "available", Description: "Cilium-CNI (i-dead)",
			Tags: tags{"io.cilium/cilium-managed": "true", "io.cilium/cluster-name": "default"},
		},
		"Terraform's node group":              {Kind: sweep.SecurityGroup, Name: "prod-node", Tags: owned("prod")},
		"a group named like the controller's": {Kind: sweep.SecurityGroup, Name: "k8s-elb-extra", Description: "Managed by Terraform", Tags: owned("prod")},
		"GuardDuty's group":                   {Kind: sweep.SecurityGroup, Name: "GuardDutyManagedSecurityGroup-vpc-1", Tags: tags{"GuardDutyManaged": "true"}},
		"another cluster's EKS group":         {Kind: sweep.SecurityGroup, Name: "eks-cluster-sg-prod-2-1", Tags: owned("prod-2", "aws:eks:cluster-name", "prod-2")},
		"shared beside the legacy tag": {
			Kind: sweep.ClassicLoadBalancer, Tags: tags{"kubernetes.io/cluster/prod": "shared", "KubernetesCluster": "prod", "kubernetes.io/service-name": "shop/web"},
		},
		"hand-made, with the cluster's tag": {Kind: sweep.LoadBalancer, Tags: tags{"elbv2.k8s.aws/cluster": "prod"}},
		"another cluster's load balancer":   {Kind: sweep.LoadBalancer, Tags: controllers("prod-2")},
		"a Service's, of no cluster":        {Kind: sweep.LoadBalancer, Tags: tags{"kubernetes.io/service-name": "shop/web"}},
		"behind a hand-made load balancer":  {Kind: sweep.TargetGroup, Tags: controllers("prod"), Balancers: []string{"arn:hand-made"}},
		"a database's rule":                 {Kind: sweep.Rule, Parent: "sg-database", Uses: []string{"sg-balancer"}},
		"a rule for a group that stays":     {Kind: sweep.Rule, Parent: "sg-prod", Uses: []string{"sg-given"}},
		"a plain node":                      {Kind: sweep.Instance, State: "running", Tags: owned("prod")},
		"another cluster's Karpenter node":  {Kind: sweep.Instance, State: "running", Tags: owned("prod-2", "karpenter.sh/nodepool", "default")},
		"tagged for a surge, not detached": {
			Kind: sweep.Instance, State: "running", Tags: owned("prod", "kubecycle.io/detached-from", "nodes"), Manager: "Auto Scaling group nodes",
		},
	} {
		if verdict := verdictOn(r); verdict != "" && verdict != sweep.Foreign {
			t.Errorf("%s: %s", name, verdict)
		}
	}
}

// vpcOf draws what several clusters and a person leave in two VPCs, and remembers whose each thing is.
func vpcOf(t *rapid.T, clusters []string) (resources []sweep.Resource, owners map[string]string) {
	owners = map[string]string{}
	add := func(owner, vpc string, r sweep.Resource) string {
		r.ID, r.VPC = fmt.Sprintf("i-%x", len(resources)), vpc
		if vpc == "vpc-1" {
			owners[r.ID] = owner
		}
		resources = append(resources, r)
		return r.ID
	}
	common := add("", "vpc-1", sweep.Resource{Kind: sweep.SecurityGroup, Tags: tags{"kubernetes.io/cluster/" + clusters[0]: "shared"}})
	for _, cluster := range clusters {
		nodes := add("", "vpc-1", sweep.Resource{Kind: sweep.SecurityGroup, Tags: owned(cluster)})
		for range rapid.IntRange(0, 6).Draw(t, "things") {
			vpc := rapid.SampledFrom([]string{"vpc-1", "vpc-1", "vpc-2"}).Draw(t, "vpc")
			instance := add(
				"",
				vpc,
				sweep.Resource{Kind: sweep.Instance, Tags: owned(cluster), State: rapid.SampledFrom([]string{"running", "terminated"}).Draw(t, "state")},
			)
			eni := cniInterface(instance, inGroups(rapid.SampledFrom([][]string{{nodes}, {common}, {nodes, common}, {"sg-given"}}).Draw(t, "groups")...))
			if rapid.Bool().Draw(t, "forgotten") {
				eni = cniInterface("i-dead", inGroups(nodes))
			}
			made := rapid.SampledFrom([]sweep.Resource{
				eni,
				{Kind: sweep.LoadBalancer, Tags: controllers(cluster)},
				{Kind: sweep.TargetGroup, Tags: controllers(cluster)},
				{Kind: sweep.SecurityGroup, Tags: controllers(cluster)},
				{Kind: sweep.ClassicLoadBalancer, Tags: owned(cluster, "kubernetes.io/service-name", "shop/web")},
				{Kind: sweep.Instance, State: "running", Tags: owned(cluster, "karpenter.sh/nodepool", "default")},
			}).Draw(t, "made")
			add(cluster, vpc, made)

			// A person's look-alike has every tag that names the cluster, or none, and never all the proof.
			lookalike := made
			lookalike.Tags = maps.Clone(made.Tags)
			if rapid.Bool().Draw(t, "shared") {
				lookalike.Tags["kubernetes.io/cluster/"+cluster] = "shared"
			} else {
				lookalike.Description = "made by hand"
				for _, fingerprint := range []string{"ingress.k8s.aws/stack", "kubernetes.io/service-name", "karpenter.sh/nodepool"} {
					delete(lookalike.Tags, fingerprint)
				}
			}
			add("", vpc, lookalike)
		}
	}
	return rapid.Permutation(resources).Draw(t, "order"), owners
}

func TestTakesExactlyWhatTheClusterMade(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "20261225"))
	require.NoError(t, flag.Set("rapid.checks", "500"))
	rapid.Check(t, func(t *rapid.T) {
		clusters := rapid.Permutation([]string{"prod", "prod-2", "Prod", "pro", "default", "shared", "owned"}).Draw(t, "clusters")[:3]
		resources, owners := vpcOf(t, clusters)
		scope := prod
		scope.Cluster = rapid.SampledFrom(clusters).Draw(t, "swept")

		var want, got []string
		for id, owner := range owners {
			if owner == scope.Cluster {
				want = append(want, id)
			}
		}
		for _, finding := range sweep.Classify(sweep.Inventory{Resources: resources}, scope).Of(sweep.Everything) {
			require.NotEmpty(t, finding.Evidence)
			got = append(got, finding.ID)
		}
		require.ElementsMatch(t, want, got)
	})
}
