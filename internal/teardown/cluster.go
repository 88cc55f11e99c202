package teardown

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/sweep"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Step is one stage of a cluster's teardown.
type Step string

// The steps. Their names are stored in the cluster.
const (
	LoadBalancers Step = "load_balancers"
	Karpenter     Step = "karpenter"
	Nodes         Step = "nodes"
)

// Steps is in the order of teardown: each needs the nodes that the next takes away.
var Steps = []Step{LoadBalancers, Karpenter, Nodes}

const (
	started  = "started"
	finished = "finished"
	addonKey = "addon"
)

func (s Step) holderKey() string { return "holder." + string(s) }
func (s Step) stateKey() string  { return "progress." + string(s) }

type stage struct {
	parts sweep.Part
	// inside is what the step does in Kubernetes.
	inside  string
	needs   []kube.Rule
	preview func(*Cluster, context.Context, *Preview) error
	run     func(*Cluster, context.Context, *kube.Lease) error
}

var stages = map[Step]stage{
	LoadBalancers: {
		sweep.LoadBalancers, "deleting Gateways, Ingresses and Services", onKinds("delete", balancerKinds...),
		(*Cluster).previewBalancers, (*Cluster).removeBalancers,
	},
	Karpenter: {
		sweep.KarpenterInstances | sweep.NodeClasses, "deleting NodePools",
		slices.Concat(onKinds("delete", nodePools, nodeClaims, nodeClasses), emptying),
		(*Cluster).previewKarpenter, (*Cluster).removeKarpenter,
	},
	Nodes: {
		nodeParts | sweep.Volumes, "the drain and stopping the CNI", append(slices.Clone(emptying), kube.Allow("apps", "daemonsets", "patch")),
		(*Cluster).previewNodes, (*Cluster).emptyNodes,
	},
}

// Cluster is the guard of a whole cluster.
type Cluster struct {
	Target
	Steps []Step
	// StopDaemonSets are stopped before the CNI; nil means all.
	StopDaemonSets []types.NamespacedName
	SecurityGroups []string
	// SharedBalancers may be deleted although they also serve another cluster.
	SharedBalancers  []string
	DrainTimeout     time.Duration
	DeleteVolumes    bool
	RemoveFinalizers bool

	notes wait.Problems
}

func (g *Cluster) ordered() []Step {
	return slices.DeleteFunc(slices.Clone(Steps), func(step Step) bool { return !slices.Contains(g.Steps, step) })
}

func (g *Cluster) scope(ctx context.Context, parts sweep.Part) (sweep.Scope, error) {
	nodes, err := g.nodes(ctx, func(*corev1.Node) bool { return true })
	scope := g.Target.scope(parts, nodes)
	scope.SecurityGroups, scope.SharedBalancers = g.SecurityGroups, g.SharedBalancers
	if err == nil && parts&sweep.Volumes != 0 && g.Kube != nil {
		scope.Volumes, err = g.volumes(ctx, nodes)
	}
	return scope, err
}

func (g *Cluster) parts() sweep.Part {
	var parts sweep.Part
	for _, step := range g.Steps {
		parts |= stages[step].parts
	}
	return parts
}

// Preview only reads.
func (g *Cluster) Preview(ctx context.Context) (Preview, error) {
	if g.Kube == nil {
		if err := g.requireAWSOnly(ctx); err != nil {
			return Preview{}, err
		}
	}
	whole, busy, err := g.preview(ctx)
	switch {
	case g.Kube == nil:
		return whole, err
	case err != nil:
		return whole, g.Kube.AllMissing(ctx, err, readRules())
	}
	missing, err := g.Kube.LacksAtPlan(ctx, nil, writeRules(whole, busy))
	whole.Blockers = append(whole.Blockers, missing...)
	return whole, err
}

// preview also returns the steps that have something to do.
func (g *Cluster) preview(ctx context.Context) (whole Preview, busy []Step, err error) {
	whole.Scope, err = g.scope(ctx, g.parts())
	if err != nil {
		return whole, nil, err
	}
	whole.Protections, err = g.clusterProtections(ctx, whole.Scope.Nodes)
	if err != nil {
		return whole, nil, err
	}
	found, err := sweep.Find(ctx, g.Cloud, whole.Scope)
	if err != nil {
		return whole, nil, err
	}
	whole.findings, whole.Kept = found, found.Kept()
	protected, err := g.protectedInstances(ctx, found)
	if err != nil {
		return whole, nil, err
	}
	whole.Blockers, whole.Cautions = append(found.Refusals(), protected...), slices.Concat(g.Expiring, found.Obstacles())
	if slices.Contains(g.Steps, LoadBalancers) { // only then has all of the VPC been scanned
		whole.Occupants = found.Occupants()
	}
	var skipped []string
	for _, step := range g.ordered() {
		before := len(whole.Work)
		if g.Kube == nil {
			skipped = append(skipped, stages[step].inside)
		} else if err := stages[step].preview(g, ctx, &whole); err != nil {
			return whole, nil, err
		}
		whole.Work = append(whole.Work, whole.findings.Of(stages[step].parts).Lines()...)
		if len(whole.Work) > before {
			busy = append(busy, step)
		}
	}
	if g.Kube == nil {
		if g.DeleteVolumes && slices.Contains(g.Steps, Nodes) {
			skipped = append(skipped, "deleting volumes")
		}
		whole.Cautions = append(wait.Problems{g.skipping(strings.Join(skipped, "; "))}, whole.Cautions...)
	}
	return whole, busy, nil
}

// Run tears down. Its notes say what it skipped or left, also when it fails.
func (g *Cluster) Run(ctx context.Context) (notes wait.Problems, err error) {
	err = g.withFallback(ctx, func(ctx context.Context) error {
		return g.WithLease(ctx, "teardown of "+g.Name, g.runSteps)
	}, g.cleanUpAWSOnly)
	return g.notes, err
}

func (g *Cluster) cleanUpAWSOnly(ctx context.Context) error {
	preview, _, err := g.preview(ctx)
	if err == nil {
		g.notes = append(g.notes, preview.Cautions...)
		err = g.check(ctx, preview, nil)
	}
	if err != nil {
		return err
	}
	left, err := g.sweepWithoutCluster(ctx, preview.Scope)
	g.notes = append(g.notes, left...)
	return err
}

func (g *Cluster) runSteps(ctx context.Context, lease *kube.Lease) error {
	status, err := g.Status(ctx)
	if err != nil {
		return err
	}
	// A later guard may have taken steps over while this one waited for the Lease.
	g.Steps = status.Held
	preview, busy, err := g.preview(ctx)
	if err != nil || len(g.Steps) == 0 {
		return g.cannotStart(g.Kube.AllMissing(ctx, err, readRules()))
	}
	// A finished step runs again only for what has come back since.
	steps := slices.DeleteFunc(g.ordered(), func(step Step) bool {
		return status.Progress[string(step)] == finished && !slices.Contains(busy, step)
	})
	if err := g.check(ctx, preview, writeRules(preview, busy)); err != nil {
		return err
	}
	for _, step := range steps {
		if err := g.runStep(ctx, lease, step, status.Progress[string(step)]); err != nil {
			return &wait.Failure{
				Summary: fmt.Sprintf("Cannot finish step %s of the teardown of %s", step, g.Name), Err: err,
				Outcome: "Destroy again to continue from this step, or apply to uncordon the nodes and start the DaemonSets again.",
			}
		}
	}
	return nil
}

func (g *Cluster) runStep(ctx context.Context, lease *kube.Lease, step Step, state string) error {
	g.report(ctx, "Starting step "+string(step))
	if state != started {
		if err := g.records().Save(ctx, step.stateKey(), record{State: started}); err != nil {
			return err
		}
	}
	if err := stages[step].run(g, ctx, lease); err != nil {
		return err
	}
	return g.records().Save(ctx, step.stateKey(), record{State: finished})
}
