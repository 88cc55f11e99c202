//go:build cluster

package upgrade

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// alias is a name that means the same in every run of a scenario, and what it stands for in this one.
type alias struct{ name, value string }

// nameCluster notes the ids that exist from the start.
func (c *site) nameCluster() {
	ctx := c.T.Context()
	system, err := c.Kube.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	c.Must(err)
	c.ids["uid of kube-system"] = string(system.UID)

	replicaSets, err := c.Kube.AppsV1().ReplicaSets(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	c.Must(err)
	for _, set := range replicaSets.Items {
		deployment := set.OwnerReferences[0]
		c.ids["ReplicaSet of "+deployment.Name] = set.Name
		c.ids["uid of ReplicaSet of "+deployment.Name] = string(set.UID)
		c.ids["uid of Deployment "+deployment.Name] = string(deployment.UID)
	}
	templates, err := c.AWS.Inside.EC2.DescribeLaunchTemplates(ctx, &ec2.DescribeLaunchTemplatesInput{})
	c.Must(err)
	for _, template := range templates.LaunchTemplates {
		c.ids["launch template "+*template.LaunchTemplateName] = *template.LaunchTemplateId
	}

	names, err := c.AWS.Inside.EKS.ListClusters(ctx, &eks.ListClustersInput{})
	c.Must(err)
	for _, name := range names.Clusters {
		described, err := c.AWS.Inside.EKS.DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &name})
		c.Must(err)
		c.ids["creation of EKS cluster "+name] = described.Cluster.CreatedAt.UTC().Format(time.RFC3339Nano)
	}
}

// aliases lists pods last. Those that share an alias are interchangeable.
func (c *site) aliases(now view) []alias {
	for _, node := range now.nodes {
		c.ids["uid of "+node.Name] = string(node.UID)
		c.ids["creation of "+node.Name] = node.CreationTimestamp.UTC().Format(time.RFC3339)
	}
	for _, instance := range c.AWS.Instances.Running() {
		c.ids["instance of "+c.NodeOf(instance.ID)] = instance.ID
	}
	for name, set := range now.daemonSets {
		c.ids["uid of DaemonSet "+name] = string(set.UID)
	}
	for _, service := range now.services {
		c.ids["uid of Service "+service.Name] = string(service.UID)
	}
	revisions, err := c.Kube.AppsV1().ControllerRevisions(metav1.NamespaceAll).List(c.T.Context(), metav1.ListOptions{})
	c.Must(err)
	for _, revision := range revisions.Items {
		if owner := metav1.GetControllerOf(&revision); owner != nil {
			c.ids[fmt.Sprintf("revision %d of %s", revision.Revision, owner.Name)] = revision.Labels[appsv1.DefaultDaemonSetUniqueLabelKey]
		}
	}

	var all []alias
	// Backwards, so that a second in which several nodes joined is named after the last of them.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(c.ids))) {
		all = append(all, alias{name, c.ids[name]})
	}
	for _, pod := range now.pods {
		name := phaseOf(pod) + "pod of " + ownerOf(pod) + " on " + nodeOf(pod)
		all = append(all, alias{name, pod.Name}, alias{"uid of " + name, string(pod.UID)})
	}
	return all
}

var (
	aliasPattern = regexp.MustCompile(`\$\{[^}]+\}`)
	idPattern    = regexp.MustCompile(`\b([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|(i|eni|attach|vpc|sg|subnet|lt)-[0-9a-f]{8,})\b`)
)

// generalize puts aliases in place of this cluster's ids.
func (c *site) generalize(text string, aliases []alias) string {
	// The longest go first, since a pod's name begins with its ReplicaSet's.
	aliases = slices.SortedStableFunc(slices.Values(aliases), func(a, b alias) int { return cmp.Compare(len(b.value), len(a.value)) })
	var pairs []string
	for _, a := range aliases {
		pairs = append(pairs, a.value, "${"+a.name+"}")
	}
	text = strings.NewReplacer(pairs...).Replace(text)
	require.Empty(c.T, idPattern.FindString(text), "an id has no alias in %s", text)
	return text
}

// resolve puts a cluster's ids in place of aliases, and lists the aliases that stand for nothing there.
func resolve(text string, aliases []alias) (resolved string, missing []string) {
	resolved = aliasPattern.ReplaceAllStringFunc(text, func(reference string) string {
		if index := slices.IndexFunc(aliases, func(a alias) bool { return "${"+a.name+"}" == reference }); index >= 0 {
			return aliases[index].value
		}
		missing = append(missing, reference)
		return reference
	})
	return resolved, missing
}
