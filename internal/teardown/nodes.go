package teardown

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/sweep"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/vpccni"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const (
	clusterMarks = drain.Marker("kubecycle.io/teardown-marks")
	brake        = vpccni.Stopper("kubecycle.io/stopped-for-teardown")
	nodeParts    = sweep.Interfaces | sweep.SurgeInstances
)

// isDrained leaves out Fargate and Auto Mode, which answer a drain with new nodes, and hybrid nodes, which hold nothing in AWS.
func isDrained(node *corev1.Node) bool { return !kube.IsServerless(node) }

func (g *Cluster) addon() vpccni.Addon { return vpccni.Addon{Cloud: g.Cloud, Cluster: g.Name} }

func (g *Cluster) drainOptions() drain.Options {
	return drain.Options{Timeout: g.DrainTimeout, IgnoreBudgets: true, DeleteEmptyDirData: true, EvictUnmanagedPods: true}
}

func (g *Cluster) stopsBeforeCNI(set *appsv1.DaemonSet) bool {
	return !vpccni.Is(set) && (g.StopDaemonSets == nil || slices.Contains(g.StopDaemonSets, daemonset.OriginalOf(set)))
}

func (g *Cluster) surveyDrain(ctx context.Context, survey *Survey, pick func(*corev1.Node) bool) error {
	nodes, err := g.nodes(ctx, pick)
	if err != nil {
		return err
	}
	if open := slices.DeleteFunc(slices.Clone(nodes), func(node *corev1.Node) bool { return node.Spec.Unschedulable }); len(open) > 0 {
		survey.Work = append(survey.Work, "cordon and drain "+wait.Count(len(open), "node")+", without waiting for budgets: "+wait.Names(namesOf(open)))
	}
	forecast, err := drain.Inspect(ctx, g.Kube, namesOf(nodes), g.drainOptions())
	survey.Blockers = slices.Concat(survey.Blockers, forecast.Refusals, forecast.Delays)
	return err
}

func (g *Cluster) surveyNodes(ctx context.Context, survey *Survey) error {
	if err := g.surveyDrain(ctx, survey, isDrained); err != nil {
		return err
	}
	all, err := g.Kube.DaemonSets(ctx, func(*appsv1.DaemonSet) bool { return true })
	if err != nil {
		return err
	}
	addon, err := g.addon().Settings(ctx)
	stop := func(pick func(*appsv1.DaemonSet) bool) {
		for _, set := range all {
			if pick(set) && !brake.Holds(set) {
				survey.Work = append(survey.Work, "stop DaemonSet "+kube.Key(set))
			}
		}
	}
	stop(g.stopsBeforeCNI)
	if addon != nil {
		survey.Work = append(survey.Work, "delete "+g.addon().String()+", keeping its objects")
	}
	stop(vpccni.Is)
	for _, name := range g.StopDaemonSets {
		if !slices.ContainsFunc(all, func(set *appsv1.DaemonSet) bool { return daemonset.OriginalOf(set) == name }) {
			survey.Cautions = append(survey.Cautions, wait.Problem{Object: "DaemonSet " + name.String(), Cause: "is in stop_daemonsets and does not exist"})
		}
	}
	return err
}

// drainAll cordons every node before it drains any, and looks again for nodes that joined meanwhile.
func (g *Cluster) drainAll(ctx context.Context, pick func(*corev1.Node) bool) error {
	drained := sets.New[types.UID]()
	for {
		nodes, err := g.nodes(ctx, func(node *corev1.Node) bool { return pick(node) && !drained.Has(node.UID) })
		if err != nil || len(nodes) == 0 {
			return err
		}
		err = wait.Each(ctx, nodes, func(ctx context.Context, node *corev1.Node) error {
			return clusterMarks.Set(ctx, g.Kube, kube.RefTo(node), drain.Cordon)
		})
		if err != nil {
			return err
		}
		err = wait.Each(ctx, nodes, func(ctx context.Context, node *corev1.Node) error {
			return drain.Run(ctx, g.Kube, kube.RefTo(node), g.drainOptions())
		})
		if err != nil {
			return err
		}
		for _, node := range nodes {
			drained.Insert(node.UID)
		}
	}
}

func (g *Cluster) emptyNodes(ctx context.Context) error {
	if err := g.drainAll(ctx, isDrained); err != nil {
		return err
	}
	// A pod on the pod network cannot end without a CNI, and any CNI is on the host's.
	onPodNetwork := func(set *appsv1.DaemonSet) bool { return g.stopsBeforeCNI(set) && !set.Spec.Template.Spec.HostNetwork }
	for _, pick := range []func(*appsv1.DaemonSet) bool{onPodNetwork, g.stopsBeforeCNI} {
		if err := brake.Stop(ctx, g.Kube, pick); err != nil {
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
	return brake.Stop(ctx, g.Kube, vpccni.Is)
}
