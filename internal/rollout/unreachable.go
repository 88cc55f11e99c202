package rollout

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const methodUnreachable wait.Code = "method_unreachable"

// unreachable stands in for the method of another run's record when this run cannot use it, for want of AWS settings
// say. It goes by the nodes alone, which is enough once a replacement has joined.
type unreachable struct {
	Basic
	name  string
	cause error
}

func (u unreachable) Procedure() step.Procedure {
	cannot := func(_ context.Context, _ *step.Cluster, open record.Record, _ step.MachineState) (wait.Problems, error) {
		return u.problem(open), nil
	}
	return step.NewProcedure(u.name, step.Admit(), step.Cordon(), step.Drain(), step.VerifyMoved(), step.Deregister(record.Drain),
		step.TerminateFirst("being terminated", cannot),
		step.VerifyNode(), step.VerifyWorkloads())
}

func (u unreachable) Observe(_ context.Context, records []step.Open, nodes []*corev1.Node) ([]step.Observation, error) {
	observations := make([]step.Observation, len(records))
	for i, open := range records {
		seen := &observations[i]
		switch {
		case open.Live == nil:
			seen.State = step.Terminated
		case !open.InPlace && (open.Stage == record.Terminate || !open.Surge && open.Leaving()):
			seen.State = step.Terminating // or it is about to be
		case open.Surge:
			seen.State = step.Surplus
		}
		for _, node := range nodes {
			if node.UID == open.Replacement.UID {
				seen.Candidates = []selection.Node{{Node: node, Machine: selection.Machine{ID: open.Replacement.Machine}}}
			}
		}
		seen.Awaited = u.problem(open.Record)
	}
	return observations, nil
}

func (u unreachable) problem(open record.Record) wait.Problems {
	return wait.Problems{{
		Code: methodUnreachable, Object: "What became of " + open.String(),
		Cause:  "cannot be found without the method " + u.name + ": " + wait.Explain(u.cause)[0].Cause,
		Remedy: "Apply the rollout that began with that node.",
	}}
}
