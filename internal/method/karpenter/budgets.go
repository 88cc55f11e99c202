package karpenter

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/maintenance"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/schedule"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// mostPeriods is how many periods of no disruption may follow each other before they count as standing. It is more than
// a week has minutes.
const mostPeriods = 11_000

// Budget is one of a NodePool's disruption budgets. Its schedule is in UTC.
type Budget struct {
	Nodes    string          `json:"nodes"`
	Reasons  []string        `json:"reasons"`
	Schedule string          `json:"schedule"`
	Duration metav1.Duration `json:"duration"`
}

// limitsDrift reports one that a roll keeps to, since that does what Karpenter does for drift.
func (b Budget) limitsDrift() bool {
	return len(b.Reasons) == 0 || slices.Contains(b.Reasons, "Drifted")
}

func (b Budget) isZero() bool { return kube.IsZero(new(intstr.Parse(b.Nodes))) }

// period is a Budget for a pool of some size. Start is nil for one that is always active.
type period struct {
	nodes  int
	start  *cron.SpecSchedule
	length time.Duration
}

// endAfter is zero unless a scheduled period is active.
func (p period) endAfter(now time.Time) time.Time {
	if start := p.start.Next(now.UTC().Add(-p.length)); !start.IsZero() && !start.After(now) {
		return start.Add(p.length)
	}
	return time.Time{}
}

// budgetAt leaves out a standing zero, which is how people keep Karpenter from a pool that they roll themselves, and then says so.
func budgetAt(budgets []Budget, size int, now time.Time) (budget schedule.Budget, standingZero bool, _ error) {
	var closing []period
	for _, each := range budgets {
		if !each.limitsDrift() {
			continue
		}
		p := period{length: each.Duration.Duration}
		nodes, err := intstr.GetScaledValueFromIntOrPercent(new(intstr.Parse(each.Nodes)), max(size, 1), true)
		if p.nodes = nodes; err == nil && each.Schedule != "" {
			p.start, err = maintenance.ParseStart(each.Schedule)
		}
		switch {
		case err != nil:
			return budget, false, err
		case p.nodes == 0 && p.start == nil:
			standingZero = true
		case p.nodes == 0:
			closing = append(closing, p)
		case (p.start == nil || !p.endAfter(now).IsZero()) && (budget.Nodes == 0 || p.nodes < budget.Nodes):
			budget.Nodes = p.nodes
		}
	}
	for range mostPeriods {
		moment := cmp.Or(budget.ClosedUntil, now)
		i := slices.IndexFunc(closing, func(p period) bool { return !p.endAfter(moment).IsZero() })
		if i < 0 {
			return budget, standingZero, nil
		}
		budget.ClosedUntil = closing[i].endAfter(moment)
	}
	return schedule.Budget{Nodes: budget.Nodes}, true, nil
}

func (pool *NodePool) budgetNow(size int) (schedule.Budget, bool, error) {
	budget, standingZero, err := budgetAt(pool.Spec.Disruption.Budgets, size, time.Now())
	if err != nil {
		return budget, false, fmt.Errorf("read the disruption budgets of NodePool %s: %w", pool.Name, err)
	}
	return budget, standingZero, nil
}

// Budget counts the pool's nodes as Karpenter does.
func (m Method) Budget(ctx context.Context, name string, nodes []*corev1.Node) (schedule.Budget, error) {
	if m.spec.Ignores(rollout.NodePoolBudgets) {
		return schedule.Budget{}, nil
	}
	pool, err := m.nodePool(ctx, name)
	if pool == nil {
		return schedule.Budget{}, err
	}
	size := 0
	for _, node := range nodes {
		if node.Labels[kube.NodePoolLabel] == name && node.Labels["karpenter.sh/initialized"] == "true" {
			size++
		}
	}
	budget, _, err := pool.budgetNow(size)
	return budget, err
}

// Notices does not depend on the clock, since a plan may be applied hours later.
func (m Method) Notices(ctx context.Context, nodes []selection.Node) (wait.Problems, error) {
	pools := map[string]bool{}
	for _, node := range nodes {
		pools[m.Pool(node)] = true
	}
	return wait.Gather(ctx, slices.Sorted(maps.Keys(pools)), func(ctx context.Context, name string) (wait.Problems, error) {
		pool, err := m.nodePool(ctx, name)
		if pool == nil {
			return nil, err
		}
		return m.noticesOf(pool)
	})
}

func (m Method) noticesOf(pool *NodePool) (notices wait.Problems, _ error) {
	notice := func(code wait.Code, cause, remedy string) {
		notices = append(notices, wait.Problem{Code: code, Object: "NodePool " + pool.Name, Cause: cause, Remedy: remedy})
	}
	_, standingZero, err := pool.budgetNow(1)
	if !standingZero && m.spec.Criteria.FollowNodePools() {
		notice("karpenter_rolls_too", "has no standing budget against drift, so Karpenter itself replaces the same nodes, with no canary or gate",
			`Add {nodes: "0", reasons: [Drifted]} to its disruption budgets, in an apply before the change. Keep {nodes: "10%"} beside it.`)
	}
	if m.spec.Ignores(rollout.NodePoolBudgets) {
		return notices, nil
	}
	var honoured []string
	for _, budget := range pool.Spec.Disruption.Budgets {
		switch {
		case !budget.limitsDrift():
		case budget.Schedule != "":
			honoured = append(honoured, fmt.Sprintf("%s for %s from %q in UTC", budget.Nodes, budget.Duration.Duration, budget.Schedule))
		case !budget.isZero():
			honoured = append(honoured, budget.Nodes)
		case len(budget.Reasons) == 0:
			notice("node_pool_budget_ignored", `has a standing budget of nodes: "0", which keeps Karpenter from disrupting it, and not this roll`, "")
		}
	}
	if len(honoured) > 0 {
		notice("node_pool_budget", "limits how many of its nodes the roll takes at once: "+strings.Join(honoured, "; "), "")
	}
	return notices, err
}
