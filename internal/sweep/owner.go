package sweep

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
)

const (
	clusterTagPrefix = "kubernetes.io/cluster/"
	eksClusterTag    = "aws:eks:cluster-name"
	ciliumNameTag    = "io.cilium/cluster-name"
	instanceTag      = "node.k8s.amazonaws.com/instance_id"
	createdAtTag     = "node.k8s.amazonaws.com/createdAt"
	noManageTag      = "node.k8s.amazonaws.com/no_manage"

	branchDescription = "aws-k8s-branch-eni"
)

// nameTags have a cluster's name as their value.
var nameTags = []string{
	"KubernetesCluster", "cluster.k8s.amazonaws.com/name", "elbv2.k8s.aws/cluster", "ingress.k8s.aws/cluster",
	"eks:cluster-name", "eks:eks-cluster-name", eksClusterTag, ciliumNameTag, cloud.ClusterNameTag,
}

// claim is what a resource's tags say of whose it is.
type claim struct {
	// link is a tag that gives it to the cluster, and veto one that shares it or gives it to another.
	link, veto string
	// mentioned is true for any tag with the cluster's name.
	mentioned bool
}

func (c claim) proves() bool { return c.link != "" && c.veto == "" }

func (s Scope) claimOn(tags map[string]string) claim {
	var found claim
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		value := tags[key]
		name, isClusterTag := strings.CutPrefix(key, clusterTagPrefix)
		if !isClusterTag {
			name = value
		}
		// Every Cilium that was given no name is called "default".
		if !isClusterTag && !slices.Contains(nameTags, key) || key == ciliumNameTag && value == "default" {
			continue
		}
		ours := name == s.Cluster || slices.Contains(s.ExtraNames, name)
		found.mentioned = found.mentioned || ours
		if ours && (!isClusterTag || value == "owned") {
			found.link = "tag " + key + "=" + value
		} else {
			found.veto = "tag " + key + "=" + value
		}
	}
	return found
}

var (
	cniDescription    = regexp.MustCompile(`^aws-K8S-(i-[0-9a-f]+)$`)
	ciliumDescription = regexp.MustCompile(`^Cilium-CNI \((i-[0-9a-f]+)\)$`)
)

// interfaceMaker needs both the description and a tag: the VPC CNI also tags interfaces that it did not make.
func interfaceMaker(eni Resource) (maker, instance string) {
	if match := cniDescription.FindStringSubmatch(eni.Description); match != nil && eni.Tags[instanceTag] == match[1] {
		return "the VPC CNI", match[1]
	}
	if match := ciliumDescription.FindStringSubmatch(eni.Description); match != nil && eni.Tags["io.cilium/cilium-managed"] == "true" {
		return "Cilium", match[1]
	}
	if (eni.Description == "aws-k8s-trunk-eni" || eni.Description == branchDescription) &&
		(eni.Tags["eks:eni:owner"] == "eks-vpc-resource-controller" || hasTag(eni, instanceTag, "vpcresources.k8s.aws/trunk-eni-id")) {
		return "the VPC resource controller", eni.Tags[instanceTag]
	}
	return "", ""
}

// maker names the controller whose fingerprint the resource has, and the part that it then is.
func maker(r Resource) (string, Part) {
	switch {
	case r.Kind == Instance && hasTag(r, kube.NodePoolLabel, "karpenter.sh/provisioner-name"):
		return "Karpenter", KarpenterInstances
	case r.Kind == Instance && hasTag(r, cloud.DetachedFromTag):
		return "a rollout's surge", SurgeInstances
	case r.Kind == Instance:
		return "", 0
	case r.Kind == SecurityGroup && hasTag(r, eksClusterTag) && strings.HasPrefix(r.Name, "eks-cluster-sg-"):
		return "EKS", ClusterGroup
	case hasTag(r, "elbv2.k8s.aws/cluster", "ingress.k8s.aws/cluster") &&
		hasTag(r, "ingress.k8s.aws/stack", "service.k8s.aws/stack", "gateway.k8s.aws.alb/stack", "gateway.k8s.aws.nlb/stack"),
		r.Kind == SecurityGroup && r.Tags["elbv2.k8s.aws/resource"] == "backend-sg" && strings.HasPrefix(r.Name, "k8s-traffic-"):
		return "the AWS Load Balancer Controller", LoadBalancers
	case hasTag(r, "ingress.eks.amazonaws.com/stack", "service.eks.amazonaws.com/stack"):
		return "EKS Auto Mode", LoadBalancers
	case r.Kind != SecurityGroup && hasTag(r, "kubernetes.io/service-name"),
		r.Kind == SecurityGroup && strings.HasPrefix(r.Name, "k8s-elb-") && strings.HasPrefix(r.Description, "Security group for Kubernetes ELB "):
		return "the cloud controller", LoadBalancers
	}
	return "", 0
}

func hasTag(r Resource, keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return r.Tags[key] != "" })
}
