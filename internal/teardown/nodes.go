package teardown

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/evacuate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/forecast"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/placement"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/sweep"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/vpccni"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const (
	clusterMarks = drain.Marker("kubecycle.io/teardown-marks")
	stopper      = vpccni.Stopper("kubecycle.io/stopped-for-teardown")
	nodeParts    = sweep.Interfaces | sweep.SurgeInstances
)

// isDrained leaves out Fargate and Auto Mode, which answer a drain with new nodes, and hybrid nodes, which hold nothing in AWS.
func isDrained(node *corev1.Node) bool { return !kube.IsServerless(node) && !kube.IsHybrid(node) }

func (g *Cluster) addon() vpccni.Addon { return vpccni.Addon{Cloud: g.Cloud, Cluster: g.Name} }

func (g *Cluster) stopsBeforeCNI(set *appsv1.DaemonSet) bool {
	return !vpccni.Is(set) && (g.StopDaemonSets == nil || slices.Contains(g.StopDaemonSets, daemonset.OriginalOf(set)))
}

func (g *Cluster) previewDrain(ctx context.Context, preview *Preview, pick func(*corev1.Node) bool) error {
	nodes, err := g.nodes(ctx, pick)
	if err != nil {
		return err
	}
	if open := slices.DeleteFunc(slices.Clone(nodes), func(node *corev1.Node) bool { return node.Spec.Unschedulable }); len(open) > 0 {
		preview.Work = append(preview.Work,
			"cordon and drain "+wait.Count(len(open), "node")+", without waiting for budgets: "+wait.Names(namesOf(open)))
	}
	found, err := (&forecast.Forecaster{Client: g.Kube}).Forecast(ctx, allAtOnce(nodes, evacuate.ForTeardown(g.DrainTimeout)))
	if err != nil {
		return err
	}
	preview.Blockers = slices.Concat(preview.Blockers, found.Refusals, found.Delays)
	for _, lost := range found.DataLoss {
		if !slices.Contains(preview.DataLoss, lost) { // two steps drain Karpenter's nodes
			preview.DataLoss = append(preview.DataLoss, lost)
		}
	}
	return g.previewWebhooks(ctx, preview)
}

func (t Target) previewWebhooks(ctx context.Context, preview *Preview) error {
	webhooks, err := evacuate.BlockingWebhooks(ctx, t.Kube)
	preview.Notices = append(preview.Notices, webhooks.Notices()...)
	return err
}

// allAtOnce is for nodes that are cordoned together, and that nothing replaces.
func allAtOnce(nodes []*corev1.Node, options drain.Options) forecast.Request {
	turn := make([]forecast.Node, len(nodes))
	for i, node := range nodes {
		turn[i] = forecast.Node{Node: node, Fate: placement.Removed}
	}
	return forecast.Request{Turns: [][]forecast.Node{turn}, Drain: options}
}

func (g *Cluster) previewNodes(ctx context.Context, preview *Preview) error {
	if err := g.previewDrain(ctx, preview, isDrained); err != nil {
		return err
	}
	all, err := g.Kube.DaemonSets(ctx, func(*appsv1.DaemonSet) bool { return true })
	if err != nil {
		return err
	}
	addon, err := g.addon().Settings(ctx)
	stop := func(pick func(*appsv1.DaemonSet) bool) {
		for _, set := range all {
			if pick(set) && !stopper.Holds(set) {
				preview.Work = append(preview.Work, "stop DaemonSet "+kube.Key(set))
			}
		}
	}
	stop(g.stopsBeforeCNI)
	if addon != nil {
		preview.Work = append(preview.Work, "delete "+g.addon().String()+", keeping its objects")
	}
	stop(vpccni.Is)
	for _, name := range g.StopDaemonSets {
		if !slices.ContainsFunc(all, func(set *appsv1.DaemonSet) bool { return daemonset.OriginalOf(set) == name }) {
			preview.Cautions = append(preview.Cautions, wait.Problem{
				Code: "daemonset_not_found", Object: "DaemonSet " + name.String(), Cause: "is in stop_daemonsets and does not exist",
			})
		}
	}
	return err
}

// drainAll runs stateful, unless it is nil, between the pods that have volumes and the controllers that serve them.
func (g *Cluster) drainAll(
	ctx context.Context, lease *kube.Lease, pick func(*corev1.Node) bool, stateful func(context.Context, bool) error,
) error {
	notes, err := evacuate.Teardown{
		Lease: lease, Marker: clusterMarks, Timeout: g.DrainTimeout, ControllerTimeout: g.ControllerTimeout, Stateful: stateful,
		Nodes: func(ctx context.Context) ([]*corev1.Node, error) { return g.nodes(ctx, pick) },
	}.Run(ctx)
	g.notes = append(g.notes, notes...)
	return err
}

func (g *Cluster) emptyNodes(ctx context.Context, lease *kube.Lease) error {
	if err := g.stopClientsOfShares(ctx); err != nil {
		return err
	}
	if err := g.drainAll(ctx, lease, isDrained, g.deleteClaims); err != nil {
		return err
	}
	// A pod on the pod network cannot end without a CNI, and any CNI is on the host's.
	onPodNetwork := func(set *appsv1.DaemonSet) bool { return g.stopsBeforeCNI(set) && !set.Spec.Template.Spec.HostNetwork }
	for _, pick := range []func(*appsv1.DaemonSet) bool{onPodNetwork, g.stopsBeforeCNI} {
		if err := g.stop(ctx, pick); err != nil {
			return err
		}
	}
	if g.DeleteVolumes { // with the CSI controller stopped, no claim that comes back gets a new volume
		if err := g.finishInAWS(ctx, sweep.Volumes); err != nil {
			return err
		}
	}
	if err := g.stopCNI(ctx); err != nil {
		return err
	}
	scope, err := g.scope(ctx, nodeParts)
	if err != nil {
		return err
	}
	return g.sweepInterfaces(ctx, scope)
}

func (g *Cluster) stopCNI(ctx context.Context) error {
	settings, err := g.addon().Settings(ctx)
	if err != nil {
		return err
	}
	if settings != nil {
		records, err := g.records().Load(ctx)
		if err == nil && records[addonKey].Addon == nil {
			err = g.records().Save(ctx, addonKey, record{Addon: settings})
		}
		if err == nil {
			err = g.addon().Remove(ctx)
		}
		if err != nil {
			return err
		}
	}
	return g.stop(ctx, vpccni.Is)
}

// stopClientsOfShares comes before the drain, which may end the pod that serves them.
func (g *Cluster) stopClientsOfShares(ctx context.Context) error {
	shares, err := evacuate.FindShares(ctx, g.Kube)
	if err != nil {
		return err
	}
	return g.stop(ctx, func(set *appsv1.DaemonSet) bool {
		return g.stopsBeforeCNI(set) && shares.HasClient(&corev1.Pod{ObjectMeta: set.ObjectMeta, Spec: set.Spec.Template.Spec})
	})
}

// stop names the pods that it stops waiting for.
func (g *Cluster) stop(ctx context.Context, pick func(*appsv1.DaemonSet) bool) error {
	return stopper.Stop(ctx, g.Kube, pick, func(pod *corev1.Pod) bool {
		overdue := kube.Overdue(pod, evacuate.Patience(g.DrainTimeout, g.ControllerTimeout))
		if note := evacuate.Abandoned(pod); overdue && !slices.Contains(g.notes, note) {
			g.notes = append(g.notes, note)
		}
		return overdue
	})
}
