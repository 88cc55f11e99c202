package forecast

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
)

// Group is what tells whether Cluster Autoscaler would add a node to an Auto Scaling group.
type Group struct {
	Name string
	Tags map[string]string
	// Full means that it is at its maximum size.
	Full bool
}

// autoscalers are those that run in the cluster.
type autoscalers struct {
	karpenter bool
	// commands holds the command line of each Cluster Autoscaler, word by word.
	commands [][]string
}

// isKarpenter goes by the image's name, which mirrors and charts keep.
func isKarpenter(container corev1.Container) bool {
	return strings.Contains(container.Image, "karpenter/controller")
}

func isAutoscaler(container corev1.Container) bool {
	return isKarpenter(container) || kube.IsClusterAutoscaler(container)
}

func (a *autoscalers) see(pod *corev1.Pod) {
	for _, container := range pod.Spec.Containers {
		a.karpenter = a.karpenter || isKarpenter(container)
		if kube.IsClusterAutoscaler(container) {
			a.commands = append(a.commands, strings.Fields(strings.Join(slices.Concat(container.Command, container.Args), " ")))
		}
	}
}

// growth says whether anything adds nodes, and names the nodes of which no more are added. Karpenter may launch any kind.
func (a autoscalers) growth(nodes []*corev1.Node, groups map[string]*Group) (grows bool, fixed sets.Set[string]) {
	if a.karpenter || len(a.commands) == 0 || groups == nil {
		return a.karpenter || len(a.commands) > 0, nil
	}
	fixed = sets.New[string]()
	for _, node := range nodes {
		group := groups[node.Name]
		if group == nil || group.Full || !slices.ContainsFunc(a.commands, group.isManagedBy) {
			fixed.Insert(node.Name)
		}
	}
	return fixed.Len() < len(nodes), fixed
}

// isManagedBy reads Cluster Autoscaler's flags. Where they name no group, or hold a variable, it may manage any.
func (g *Group) isManagedBy(command []string) bool {
	named, discovered := valuesOf(command, "--nodes"), valuesOf(command, "--node-group-auto-discovery")
	values := slices.Concat(named, discovered)
	return len(values) == 0 || slices.ContainsFunc(values, func(value string) bool { return strings.Contains(value, "$") }) ||
		slices.ContainsFunc(named, func(value string) bool { return strings.HasSuffix(value, ":"+g.Name) }) ||
		slices.ContainsFunc(discovered, g.hasTags)
}

// hasTags takes asg:tag=key,key=value.
func (g *Group) hasTags(discovery string) bool {
	for tag := range strings.SplitSeq(strings.TrimPrefix(discovery, "asg:tag="), ",") {
		key, want, _ := strings.Cut(tag, "=")
		if value, has := g.Tags[key]; !has || want != "" && value != want {
			return false
		}
	}
	return true
}

func valuesOf(command []string, flag string) (values []string) {
	for i, word := range command {
		if value, has := strings.CutPrefix(word, flag+"="); has {
			values = append(values, strings.Trim(value, `"'`))
		} else if word == flag && i+1 < len(command) {
			values = append(values, strings.Trim(command[i+1], `"'`))
		}
	}
	return values
}
