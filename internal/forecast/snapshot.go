package forecast

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/placement"
)

// Up to this many nodes, asking for each node's pods is cheaper than listing all pods.
const fewNodes = 10

// pod is what a forecast keeps of every running pod in the cluster.
type pod struct {
	*placement.Pod
	uid      types.UID
	workload drain.Workload
	// released and safeToEvict are as in package drain.
	ready, pending, released, safeToEvict bool
	// runs means that it is bound and active. Scales means that it is an autoscaler's, and spreads that it spreads by hostname.
	runs, finished, scales, spreads bool
}

// podOf is nil for a placeholder, which goes with the cordon.
func podOf(whole *corev1.Pod) *pod {
	if whole.Labels[kube.PlaceholderLabel] != "" {
		return nil
	}
	p := &pod{
		Pod: placement.PodOf(whole), uid: whole.UID, workload: drain.WorkloadOf(whole), ready: kube.PodReady(whole),
		pending: whole.Status.Phase == corev1.PodPending, released: drain.Released(whole), safeToEvict: drain.IsSafeToEvict(whole),
		runs: kube.PodActive(whole) && whole.Spec.NodeName != "", finished: kube.PodFinished(whole),
	}
	p.scales = p.ready && slices.ContainsFunc(whole.Spec.Containers, isAutoscaler)
	p.spreads = p.SpreadsByHostname()
	return p
}

// snapshot is the whole cluster. Nothing changes it once it is read.
type snapshot struct {
	cluster *placement.Cluster
	// allNodes have their hostname label, also those in hostnameRemoved.
	allNodes        []*corev1.Node
	hostnameRemoved sets.Set[string]
	podsOn          map[string][]*pod
	// users holds the labels of the unfinished pods that name each claim, also of those that wait for a node.
	users map[types.NamespacedName][]labels.Set
	// formerUsers holds those of the finished ones.
	formerUsers map[types.NamespacedName][]labels.Set
	autoscalers autoscalers
	// spreadsByHostname means that some running pod does.
	spreadsByHostname bool

	volumes []*corev1.PersistentVolume
	// local holds the volumes whose data is on one node, by that node.
	local map[string][]*corev1.PersistentVolume
}

// read shows the inspection each pod on its nodes, and gives it a snapshot if it needs one.
func (f *Forecaster) read(ctx context.Context, in *inspection) (err error) {
	if len(in.nodes) > fewNodes {
		in.snapshot, err = f.readSnapshot(ctx, in.AllNodes, in.seePod)
		return err
	}
	pods, err := f.Client.PodsOn(ctx, slices.Sorted(maps.Keys(in.nodes))...)
	for _, pod := range pods {
		in.seePod(pod)
	}
	if err != nil {
		return err
	}
	if !in.evicts { // all that an empty node can still hold is data
		in.snapshot = &snapshot{}
		for _, node := range in.nodes {
			in.allNodes = append(in.allNodes, node.Node)
		}
		if err := in.complete(ctx, f.Client, nil); err != nil || len(in.local) == 0 {
			return err
		}
	}
	in.snapshot, err = f.shared(ctx, in.AllNodes)
	return err
}

func (f *Forecaster) shared(ctx context.Context, nodes []*corev1.Node) (_ *snapshot, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.snapshot == nil {
		f.snapshot, err = f.readSnapshot(ctx, nodes, func(*corev1.Pod) {})
	}
	return f.snapshot, err
}

func (f *Forecaster) readSnapshot(ctx context.Context, nodes []*corev1.Node, see func(*corev1.Pod)) (*snapshot, error) {
	client := f.Client
	s := &snapshot{allNodes: slices.Clone(nodes), podsOn: make(map[string][]*pod, len(nodes))}
	s.users, s.formerUsers = map[types.NamespacedName][]labels.Set{}, map[types.NamespacedName][]labels.Set{}
	var running []*placement.Pod
	err := kube.FollowDerived(ctx, client, "pods", client.CoreV1().Pods(metav1.NamespaceAll), &f.pods, podOf, func(whole *corev1.Pod, p *pod) {
		if p == nil {
			return
		}
		see(whole)
		users := s.users
		if p.finished {
			users = s.formerUsers
		}
		for _, claim := range p.claims() {
			users[claim] = append(users[claim], p.Labels)
		}
		if !p.runs {
			return
		}
		running = append(running, p.Pod)
		s.podsOn[p.Node] = append(s.podsOn[p.Node], p)
		s.spreadsByHostname = s.spreadsByHostname || p.spreads
		if p.scales {
			s.autoscalers.see(whole)
		}
	})
	if err == nil && nodes == nil {
		s.allNodes, err = client.FollowNodes(ctx)
	}
	if err == nil {
		err = s.complete(ctx, client, running)
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

// complete reads what the nodes and pods refer to, and indexes it all.
func (s *snapshot) complete(ctx context.Context, client *kube.Client, running []*placement.Pod) (err error) {
	s.volumes, err = volumesFor(ctx, client, running)
	var namespaces map[string]labels.Set
	if err == nil && slices.ContainsFunc(running, (*placement.Pod).SelectsNamespaces) {
		namespaces = map[string]labels.Set{}
		err = kube.Visit(ctx, "namespaces", client.CoreV1().Namespaces().List, metav1.ListOptions{}, func(namespace *corev1.Namespace) {
			namespaces[namespace.Name] = namespace.Labels
		})
	}
	s.hostnameRemoved = sets.New[string]()
	for i, node := range s.allNodes {
		s.autoscalers.karpenter = s.autoscalers.karpenter || node.Labels[kube.NodePoolLabel] != ""
		node = drain.Unheld(node) // no drain counts on a held node before that has passed
		s.allNodes[i] = kube.WithHostname(node)
		if s.allNodes[i] != node {
			s.hostnameRemoved.Insert(node.Name)
		}
	}
	s.cluster = placement.NewCluster(s.allNodes, running, s.volumes, namespaces)
	s.local = s.cluster.Local(s.volumes)
	return err
}

// volumesFor returns all PersistentVolumes. A pod is bound only after its claims are, so one that has none shows that the watch lags.
func volumesFor(ctx context.Context, client *kube.Client, running []*placement.Pod) (volumes []*corev1.PersistentVolume, _ error) {
	source, bound := client.CoreV1().PersistentVolumes(), sets.New[types.NamespacedName]()
	err := kube.Follow(ctx, client, "PersistentVolumes", source, func(volume *corev1.PersistentVolume) {
		claim, _ := placement.ClaimOf(volume)
		volumes, bound = append(volumes, volume), bound.Insert(claim)
	})
	if err != nil || !slices.ContainsFunc(running, func(p *placement.Pod) bool { return len(p.Claims) > 0 && !bound.HasAll((&pod{Pod: p}).claims()...) }) {
		return volumes, err
	}
	volumes, err = kube.List[*corev1.PersistentVolume](ctx, "PersistentVolumes", source.List, metav1.ListOptions{})
	for _, volume := range volumes {
		client.Saw(volume)
	}
	return volumes, err
}

func (p *pod) claims() []types.NamespacedName {
	claims := make([]types.NamespacedName, len(p.Claims))
	for i, name := range p.Claims {
		claims[i] = types.NamespacedName{Namespace: p.Namespace, Name: name}
	}
	return claims
}
