package lab

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/aws/aws-sdk-go-v2/service/iam"

	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
)

// StartKarpenterOnAWS runs Karpenter's AWS provider against the proxy, until the next Reset or until stop is called.
func (c *Cluster) StartKarpenterOnAWS(ctx context.Context, network *Network) (stop func(), _ error) {
	program, err := Tool("karpenter-aws", "karpenter")
	if err != nil {
		return nil, err
	}
	if err := c.applyDefinitions(ctx, filepath.Join(program, "..", "..", "crds")); err != nil {
		return nil, err
	}
	err = c.await(ctx, func(ctx context.Context) error {
		_, poolsErr := c.objects(ctx, nodePools)
		_, claimsErr := c.objects(ctx, nodeClaims)
		_, classesErr := c.objects(ctx, nodeClasses)
		return errors.Join(poolsErr, claimsErr, classesErr)
	})
	if err != nil {
		return nil, err
	}
	process, err := c.startKarpenter(program, "CLUSTER_NAME="+network.Cluster, "CLUSTER_ENDPOINT=https://127.0.0.1:1", "ISOLATED_VPC=true",
		"AWS_REGION="+awsproxy.Region, "AWS_ENDPOINT_URL="+c.AWS.URL, "AWS_ACCESS_KEY_ID="+awsproxy.InsideKey, "AWS_SECRET_ACCESS_KEY=lab")
	if err != nil {
		return nil, err
	}
	c.controllers[realKarpenter] = process.Kill
	return process.Kill, nil
}

// CreateNodeRole makes the role that EC2NodeClass names.
func (n *Network) CreateNodeRole(ctx context.Context) error {
	_, err := n.AWS.Inside.IAM.CreateRole(ctx, &iam.CreateRoleInput{RoleName: new("node"), AssumeRolePolicyDocument: new("{}")})
	return err
}

// EC2NodeClass is "default". Its tags have the simulated kubelets register as Karpenter's own user data would.
func (n *Network) EC2NodeClass(image Image) string {
	return fmt.Sprintf(`
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: default}
spec:
  role: node
  amiFamily: Custom
  amiSelectorTerms: [{id: %s}]
  subnetSelectorTerms: [{id: %s}]
  securityGroupSelectorTerms: [{id: %s}]
  tags: {%skarpenter.sh/unregistered: ":NoExecute", %scpu: "4", %s: "true"}
`, image.ID, n.Subnet, n.NodeSecurityGroup, TaintTag, AllocatableTag, DetailedTag)
}

// EC2NodePool launches from that, and lists no instance type.
const EC2NodePool = `
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: default}
spec:
  disruption: {consolidateAfter: 0s, budgets: [{nodes: "10%"}, ` + LeaveDrift + `]}
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
      - {key: kubernetes.io/arch, operator: In, values: [amd64]}
      - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
      - {key: karpenter.k8s.aws/instance-cpu, operator: In, values: ["4"]}
      - {key: karpenter.k8s.aws/instance-generation, operator: Gt, values: ["4"]}
`
