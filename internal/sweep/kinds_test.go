package sweep_test

import (
	"cmp"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/sweep"
)

// classify judges resources in a VPC in which prod and prod-2 have a node each.
func classify(scope sweep.Scope, more ...sweep.Resource) sweep.Findings {
	pods := func(id, instance, prefix string) sweep.Resource {
		return sweep.Resource{
			Kind: sweep.Interface, ID: id, State: "in-use", Addresses: []netip.Prefix{netip.MustParsePrefix(prefix)},
			Attachment: sweep.Attachment{Instance: instance, DeleteOnTermination: true},
		}
	}
	resources := append([]sweep.Resource{
		{Kind: sweep.SecurityGroup, ID: "sg-prod", Tags: owned("prod")},
		{Kind: sweep.SecurityGroup, ID: "sg-other", Tags: owned("prod-2")},
		{Kind: sweep.Instance, ID: "i-ours", State: "running", Tags: owned("prod")},
		{Kind: sweep.Instance, ID: "i-theirs", State: "running", Tags: owned("prod-2")},
		{Kind: sweep.Instance, ID: "i-ended", State: "terminated", Tags: owned("prod-2")},
		pods("eni-ours", "i-ours", "10.0.1.1/32"), pods("eni-theirs", "i-theirs", "10.0.2.1/32"), pods("eni-prefix", "i-theirs", "10.0.3.16/28"),
		pods("eni-six", "i-theirs", "2001:db8::/80"),
		{Kind: sweep.Interface, ID: "eni-fargate", State: "in-use", Uses: []string{"sg-other"}, Addresses: []netip.Prefix{netip.MustParsePrefix("10.0.4.1/32")}},
	}, more...)
	for i := range resources {
		resources[i].VPC = cmp.Or(resources[i].VPC, "vpc-1")
	}
	return sweep.Classify(sweep.Inventory{Resources: resources, Region: "eu-west-1"}, scope)
}

func findingOn(findings sweep.Findings, id string) sweep.Finding {
	return append(findings.Where(func(f sweep.Finding) bool { return f.ID == id }), sweep.Finding{})[0]
}

func TestAForeignTargetGroupInFrontOfALoadBalancerIsNamed(t *testing.T) {
	obstacles := classify(prod,
		sweep.Resource{Kind: sweep.LoadBalancer, ID: "arn:web", Name: "web", Tags: controllers("prod")},
		sweep.Resource{Kind: sweep.TargetGroup, ID: "arn:front", Name: "front", Uses: []string{"arn:web"}},
	).Obstacles()
	require.ErrorContains(t, obstacles, "front holds load balancer web")
}

func TestALoadBalancerThatServesOthersNeedsConsent(t *testing.T) {
	balancer := sweep.Resource{Kind: sweep.LoadBalancer, ID: "arn:web", Name: "web", Tags: controllers("prod")}
	// The group may be anyone's: the other cluster often binds one of its own.
	behind := func(target sweep.Target) sweep.Resource {
		return sweep.Resource{Kind: sweep.TargetGroup, ID: "arn:group", Balancers: []string{"arn:web"}, Targets: []sweep.Target{{ID: "i-ours"}, target}}
	}
	for target, serves := range map[sweep.Target]string{
		{ID: "i-theirs"}:    "cluster prod-2",
		{ID: "10.0.2.1"}:    "cluster prod-2",
		{ID: "10.0.3.20"}:   "cluster prod-2",
		{ID: "2001:db8::7"}: "cluster prod-2",
		{ID: "10.0.4.1"}:    "cluster prod-2",
		{ID: "172.16.0.1", HealthyElsewhere: true}: "172.16.0.1 outside the VPC",
		{ID: "172.16.0.1"}:                         "", {ID: "10.0.1.1"}: "", {ID: "10.0.9.9"}: "", {ID: "i-ended"}: "", {ID: "i-forgotten"}: "",
	} {
		findings := classify(prod, balancer, behind(target))
		if serves == "" {
			require.Equal(t, sweep.Delete, findingOn(findings, "arn:web").Verdict, target)
			continue
		}
		require.ErrorContains(t, findings.Refusals(), "Load balancer web also serves "+serves)
		require.Empty(t, findings.Lines())
		for consent, want := range map[string]sweep.Verdict{"web": sweep.Delete, "arn:web": sweep.Delete, "other": sweep.Shared} {
			scope := prod
			scope.SharedBalancers = []string{consent}
			require.Equal(t, want, findingOn(classify(scope, balancer, behind(target)), "arn:web").Verdict)
		}
	}

	hybrid := prod
	hybrid.Hybrid = true
	require.Empty(t, classify(hybrid, balancer, behind(sweep.Target{ID: "172.16.0.1", HealthyElsewhere: true})).Refusals())
	require.ErrorContains(t, classify(prod, sweep.Resource{
		Kind: sweep.ClassicLoadBalancer, ID: "old", Tags: owned("prod", "kubernetes.io/service-name", "shop/web"), Targets: []sweep.Target{{ID: "i-theirs"}},
	}).Refusals(), "Classic load balancer old also serves cluster prod-2")
}

func TestOnlyTheClustersWordDeletesAVolume(t *testing.T) {
	provisioned, toGo, retained := owned("prod", "CSIVolumeName", "pvc-1"), &sweep.PersistentVolume{}, &sweep.PersistentVolume{KeptFor: "Retain"}
	for name, test := range map[string]struct {
		tags     tags
		instance string
		word     *sweep.PersistentVolume
		want     sweep.Verdict
	}{
		"to go":                              {provisioned, "", toGo, sweep.Delete},
		"to go, with no cluster tag":         {tags{"CSIVolumeName": "pvc-1"}, "", toGo, sweep.Delete},
		"to go, and still attached":          {provisioned, "i-ours", toGo, sweep.Delete},
		"retained":                           {provisioned, "", retained, sweep.Keep},
		"known by its tags alone":            {provisioned, "", nil, sweep.Keep},
		"taken over by another cluster":      {provisioned, "i-theirs", toGo, sweep.Keep},
		"restored from another's backup":     {owned("prod-2", "CSIVolumeName", "pvc-1"), "", toGo, sweep.Keep},
		"made by hand, and given to a claim": {nil, "", toGo, sweep.Keep},
		"another cluster's":                  {owned("prod-2", "CSIVolumeName", "pvc-1"), "", nil, ""},
		"a node's root volume":               {owned("prod"), "i-ours", nil, ""},
	} {
		scope := prod
		if test.word != nil {
			scope.Volumes = map[string]sweep.PersistentVolume{"vol-1": *test.word}
		}
		findings := classify(scope, sweep.Resource{
			Kind: sweep.Volume, ID: "vol-1", Name: "shop/data", SizeGiB: 20, Tags: test.tags, Attachment: sweep.Attachment{Instance: test.instance},
		})
		require.Equal(t, test.want, findingOn(findings, "vol-1").Verdict, name)
		if test.want == sweep.Keep {
			require.Contains(t, findings.Kept()[0], "EBS volume vol-1 (20 GiB) of claim shop/data: ")
		}
	}
}

func TestAnInstanceProfileGoesOnlyWithFullProof(t *testing.T) {
	const class, region = "karpenter.k8s.aws/ec2nodeclass", "topology.kubernetes.io/region"
	whole := owned("prod", class, "default", region, "eu-west-1")
	for name, test := range map[string]struct {
		name       string
		tags, user tags
		want       sweep.Verdict
	}{
		"Karpenter's":                  {"prod_123", whole, nil, sweep.Delete},
		"on one of its instances":      {"prod_123", whole, owned("prod", "karpenter.sh/nodepool", "default"), sweep.Delete},
		"borrowed by another instance": {"prod_123", whole, tags{"Name": "bastion"}, sweep.Keep},
		"with no region":               {"prod_123", owned("prod", class, "default"), nil, sweep.Keep},
		"a namesake's, elsewhere":      {"prod_123", owned("prod", class, "default", region, "us-east-1"), nil, ""},
		"another cluster's":            {"prod_123", owned("prod-2", class, "default", region, "eu-west-1"), nil, ""},
		"Terraform's":                  {"prod_123", owned("prod", region, "eu-west-1"), nil, ""},
		"named by hand":                {"prod-nodes", whole, nil, ""},
	} {
		resources := []sweep.Resource{{Kind: sweep.InstanceProfile, ID: "arn:profile", Name: test.name, Tags: test.tags}}
		if test.user != nil {
			resources = append(resources, sweep.Resource{Kind: sweep.Instance, ID: "i-user", State: "running", Tags: test.user, Uses: []string{"arn:profile"}})
		}
		require.Equal(t, test.want, findingOn(classify(prod, resources...), "arn:profile").Verdict, name)
	}
}

func TestOnlyKarpentersLaunchTemplatesGo(t *testing.T) {
	const class = "karpenter.k8s.aws/ec2nodeclass"
	for name, test := range map[string]struct {
		name string
		tags tags
		want sweep.Verdict
	}{
		"Karpenter's":       {"karpenter.k8s.aws/123", owned("prod", class, "default"), sweep.Delete},
		"another cluster's": {"karpenter.k8s.aws/123", owned("prod-2", class, "default"), ""},
		"a node group's":    {"workers", owned("prod"), ""},
		"a copy of one":     {"copy", owned("prod", class, "default"), ""},
	} {
		findings := classify(prod, sweep.Resource{Kind: sweep.LaunchTemplate, ID: "lt-1", Name: test.name, Tags: test.tags})
		require.Equal(t, test.want, findingOn(findings, "lt-1").Verdict, name)
	}
}

func TestWhatHoldsTheClustersGroupIsNamedWithItsOwner(t *testing.T) {
	const service = "an AWS service"
	guardDuty := sweep.Resource{Kind: sweep.SecurityGroup, ID: "sg-guardduty", Tags: tags{"GuardDutyManaged": "true"}}
	accelerator := sweep.Resource{Kind: sweep.SecurityGroup, ID: "sg-accelerator", Name: "GlobalAccelerator"}
	for owner, r := range map[string]sweep.Resource{
		"the mount target of EFS file system fs-1": {Manager: service, Description: "EFS mount target for fs-1 (fsmt-1)"},
		"GuardDuty's VPC endpoint vpce-1":          {Manager: service, Description: "VPC Endpoint Interface vpce-1", Uses: []string{"sg-guardduty"}},
		"VPC endpoint vpce-2":                      {Manager: service, Description: "VPC Endpoint Interface vpce-2"},
		"API Gateway's VPC link abc":               {Manager: service, Type: "api_gateway_managed", Tags: tags{"VpcLinkId": "abc"}},
		"Global Accelerator":                       {Kind: sweep.Rule, Parent: "sg-accelerator"},
		"EKS Auto Mode":                            {Manager: "EKS Auto Mode"},
		"Lambda function resize":                   {Manager: service, Description: "AWS Lambda VPC ENI-resize"},
		"account 210987654321":                     {Manager: "account 210987654321"},
		"cluster prod-2":                           {Attachment: sweep.Attachment{Instance: "i-theirs"}},
		"instance i-bastion":                       {Attachment: sweep.Attachment{Instance: "i-bastion"}},
	} {
		r.Kind, r.ID, r.Uses = cmp.Or(r.Kind, sweep.Interface), "subject", append(r.Uses, "sg-prod")
		obstacles := classify(prod, guardDuty, accelerator, r).Obstacles()
		require.Len(t, obstacles, 1, owner)
		require.Contains(t, obstacles[0].Cause, "holds sg-prod")
		require.Contains(t, obstacles[0].Cause, owner)
	}
	require.Contains(t, classify(prod, guardDuty).Occupants(), "of GuardDuty: security group sg-guardduty ()")
}
