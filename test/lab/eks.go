package lab

import (
	"context"
	"encoding/base64"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
)

// CreateEKSCluster makes EKS describe this cluster under a name, with the gateway as its endpoint.
func (c *Cluster) CreateEKSCluster(ctx context.Context, name string, subnets ...string) error {
	_, err := c.AWS.Inside.EKS.CreateCluster(ctx, &eks.CreateClusterInput{
		Name: &name, RoleArn: aws.String("arn:aws:iam::" + awsproxy.Account + ":role/eks"),
		ResourcesVpcConfig: &ekstypes.VpcConfigRequest{SubnetIds: subnets},
	})
	return err
}

// CreateNodeGroup makes a managed node group, behind which stands an Auto Scaling group named eks-<name>.
func (c *Cluster) CreateNodeGroup(ctx context.Context, cluster string, group Group) error {
	name := group.Name
	group = group.managedBy(cluster)
	if err := c.CreateGroup(ctx, group); err != nil {
		return err
	}
	_, err := c.AWS.Inside.EKS.CreateNodegroup(ctx, &eks.CreateNodegroupInput{
		ClusterName: &cluster, NodegroupName: &name, NodeRole: aws.String("arn:aws:iam::" + awsproxy.Account + ":role/node"),
		Subnets: []string{group.Subnet}, Tags: map[string]string{awsproxy.GroupTag: group.Name},
	})
	return err
}

func (g Group) managedBy(cluster string) Group {
	tags := map[string]string{"eks:cluster-name": cluster, "eks:nodegroup-name": g.Name, LabelTag + "eks.amazonaws.com/nodegroup": g.Name}
	maps.Copy(tags, g.Tags)
	g.Name, g.Tags = "eks-"+g.Name, tags
	return g
}

func (c *Cluster) launchNodeGroup(ctx context.Context, asked awsproxy.NodeGroup) (string, error) {
	image, known := releases[asked.Release]
	if !known {
		image = Docker
	}
	group := Group{
		Name: asked.Name, Size: asked.Size, Max: asked.Max, Image: image, Subnet: asked.Subnet, SecurityGroups: []string{asked.SecurityGroup},
		Tags: map[string]string{"kubernetes.io/cluster/" + asked.Cluster: "owned", AutoscalerTag: "true"},
	}.managedBy(asked.Cluster)
	return group.Name, c.CreateGroup(ctx, group)
}

// exchangeEKSToken lets a well-formed EKS token in as the Applier while it is under 15 minutes old.
func (c *Cluster) exchangeEKSToken(r *http.Request) bool {
	encoded, isEKS := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer k8s-aws-v1.")
	if !isEKS {
		return true
	}
	r.Header.Set("Authorization", "Bearer "+c.Tokens[Applier])
	decoded, err := base64.RawURLEncoding.DecodeString(encoded)
	if err != nil {
		return false
	}
	presigned, err := url.Parse(string(decoded))
	if err != nil {
		return false
	}
	signedAt, err := time.Parse("20060102T150405Z", presigned.Query().Get("X-Amz-Date"))
	return err == nil && time.Since(signedAt) < 15*time.Minute && strings.Contains(presigned.Query().Get("X-Amz-SignedHeaders"), "x-k8s-aws-id")
}
