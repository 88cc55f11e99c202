package simulated

import (
	"context"
	"maps"
	"testing"

	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
	"github.com/kubecycle/terraform-provider-kubecycle/test/histories"
)

func TestWhatAPlanFinds(t *testing.T) {
	protect := func(c *connection, _ *rollout.Rollout) { c.SetDoNotDisrupt(histories.Machine{ID: "i-02"}, true) }
	for name, test := range map[string]struct {
		given func(*connection, *rollout.Rollout)
		nodes int
		// want gives a code for each kind.
		want map[rollout.Kind]wait.Code
	}{
		"a healthy cluster": {func(*connection, *rollout.Rollout) {}, 6, nil},
		"a protected node":  {protect, 6, map[rollout.Kind]wait.Code{rollout.Refusal: "node_do_not_disrupt"}},
		"one that this run does not reach": {func(c *connection, r *rollout.Rollout) {
			protect(c, r)
			r.MaxNodes = 1
		}, 1, nil},
		"a paused roll": {func(c *connection, r *rollout.Rollout) {
			protect(c, r)
			r.Paused = true
		}, 6, nil},
		"a mistyped selector": {
			func(_ *connection, r *rollout.Rollout) { r.Selector["group"] = "wrokers" }, 0, map[rollout.Kind]wait.Code{rollout.NoMatch: "selector_matches_nothing"},
		},
		"no criterion, and a new template": {
			func(_ *connection, r *rollout.Rollout) { r.Criteria = nil }, 0, map[rollout.Kind]wait.Code{rollout.Refusal: "no_criterion"},
		},
		"a topology key that no node has": {
			func(_ *connection, r *rollout.Rollout) { r.TopologyKey = "rack" }, 6, map[rollout.Kind]wait.Code{rollout.UnusedArgument: "selector_matches_nothing"},
		},
		"a rule that waits": {
			func(_ *connection, r *rollout.Rollout) { r.Drain.Rules = []drain.Rule{{Action: drain.Wait}} },
			6, map[rollout.Kind]wait.Code{rollout.Expected: drain.StillRunning},
		},
		"a stop": {func(c *connection, _ *rollout.Rollout) {
			stop := map[string]string{kube.StopAnnotation: "on call"}
			c.store.Put(&coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: kube.Name, Annotations: stop}})
		}, 6, map[rollout.Kind]wait.Code{rollout.StopRequested: "stop_requested"}},
		"a role that cannot list pods": {func(c *connection, _ *rollout.Rollout) {
			c.forbidden = "/api/v1/pods"
		}, 6, map[rollout.Kind]wait.Code{rollout.MissingPermission: wait.Denied}},
	} {
		t.Run(name, func(t *testing.T) {
			withNewImage(t, histories.NewKubelet, func(ctx context.Context, t *testing.T, c *connection) {
				engine := c.engine(histories.Rollout{Method: histories.AutoScaling, TemplateDrift: true, Group: histories.Workers, MaxSurge: 1}, nil)
				c.change(func() { test.given(c, engine) })
				c.beforeWrite = func(histories.Disruption, string) histories.Action {
					t.Error("a plan has written")
					return ""
				}

				plan, err := engine.Plan(ctx, step.Reading(c.client), rollout.PlanOptions{})

				require.NoError(t, err)
				require.Len(t, plan.Nodes, test.nodes)
				found := map[rollout.Kind]wait.Code{}
				for _, finding := range plan.Findings {
					found[finding.Kind] = finding.Code
				}
				delete(found, rollout.Downtime)
				require.True(t, maps.Equal(test.want, found), plan.Findings)
			})
		})
	}
}

func TestAFailedRecordBlocksAPlanUntilItCanBeRepaired(t *testing.T) {
	withNewImage(t, histories.NeverReady, func(ctx context.Context, t *testing.T, c *connection) {
		_, err := c.eventsOf(ctx, c.engine(replacingWorkers, nil))
		require.ErrorContains(t, err, "is not Ready")
		blockers := func() wait.Problems {
			plan, err := c.engine(replacingWorkers, nil).Plan(ctx, step.Reading(c.client), rollout.PlanOptions{})
			require.NoError(t, err)
			return plan.Findings.Where(rollout.Kind.Blocks)
		}
		require.True(t, blockers().Has("record_open"))
		c.change(func() { c.SetNodeImage(histories.NewKubelet) })
		require.Empty(t, blockers())
	})
}
