package forecast

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/placement"
)

// pickWithoutHostname finds, when a pod spreads by hostname, the cordoned nodes that can do without that label.
func (in *inspection) pickWithoutHostname(ctx context.Context) error {
	if in.KeepsHostname || !in.anyMoving(func(p *pod) bool { return p.SpreadsByHostname() }) {
		return nil
	}
	templates, err := daemonTemplates(ctx, in.client)
	volumes := in.volumesByHostname(in.losesDisks(in.Turns[0][0]))
	for _, node := range in.allNodes {
		_, drained := in.nodes[node.Name]
		inFlight := slices.ContainsFunc(in.InFlight, func(other Node) bool { return other.Name == node.Name })
		if !drained && !inFlight && (!node.Spec.Unschedulable || len(in.Marker.On(node)) == 0) {
			continue
		}
		if !placement.NeedsHostname(node, templates, volumes[node.Labels[corev1.LabelHostname]]) {
			in.withoutHostname.Insert(node.Name)
			if len(in.Refusals) == 0 {
				in.WithoutHostname = append(in.WithoutHostname, kube.RefTo(node))
			}
		}
	}
	return err
}

func daemonTemplates(ctx context.Context, client *kube.Client) (templates []corev1.PodSpec, _ error) {
	err := kube.Visit(ctx, "DaemonSets", client.AppsV1().DaemonSets("").List, metav1.ListOptions{}, func(set *appsv1.DaemonSet) {
		templates = append(templates, set.Spec.Template.Spec)
	})
	return templates, err
}

// HoldsWithoutHostname reports whether a node that takes no workloads should lose its hostname label meanwhile, and can.
func (f *Forecaster) HoldsWithoutHostname(ctx context.Context, node *corev1.Node) (bool, error) {
	s, err := f.shared(ctx, nil)
	if err != nil || !s.spreadsByHostname {
		return false, err
	}
	templates, err := daemonTemplates(ctx, f.Client)
	node = kube.WithHostname(node)
	return !placement.NeedsHostname(node, templates, s.volumesByHostname(false)[node.Labels[corev1.LabelHostname]]), err
}

// volumesByHostname leaves out the volumes that are released. Where nodes end it also leaves out the local ones, since
// each of those is either given up or refuses its node's drain.
func (s *snapshot) volumesByHostname(nodesEnd bool) map[string][]*corev1.PersistentVolume {
	ending := sets.New[*corev1.PersistentVolume]()
	for _, volumes := range s.local {
		if nodesEnd {
			ending.Insert(volumes...)
		}
	}
	found := map[string][]*corev1.PersistentVolume{}
	for _, volume := range s.volumes {
		affinity := volume.Spec.NodeAffinity
		if affinity == nil || affinity.Required == nil || ending.Has(volume) || volume.Status.Phase == corev1.VolumeReleased {
			continue
		}
		for _, term := range affinity.Required.NodeSelectorTerms {
			for _, requirement := range term.MatchExpressions {
				for _, value := range requirement.Values {
					if requirement.Key == corev1.LabelHostname {
						found[value] = append(found[value], volume)
					}
				}
			}
		}
	}
	return found
}

// alreadyWithoutHostname names the nodes that lack the label in every turn.
func (in *inspection) alreadyWithoutHostname() sets.Set[string] {
	return in.hostnameRemoved.Union(in.withoutHostname.Difference(sets.KeySet(in.nodes)))
}

// hostnameHint explains the commonest reason that a pod which spreads by hostname finds no node.
func (in *inspection) hostnameHint(p *pod) string {
	if !p.SpreadsByHostname() || in.withoutHostname.Has(p.Node) {
		return ""
	}
	return "; its cordoned node still counts in its spread by hostname, and must keep its hostname label"
}
