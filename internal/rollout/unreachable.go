package rollout

import (
	"context"

	corev1 "k8s.io/api/core/v1"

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

func (u unreachable) Traits() Traits { return BasicTraits(u.name, Terminates) }

func (u unreachable) Observe(_ context.Context, records []Open, nodes []*corev1.Node) ([]Observation, error) {
	observations := make([]Observation, len(records))
	for i, record := range records {
		seen := &observations[i]
		switch {
		case record.Live == nil:
			seen.State = Terminated
		case !record.InPlace && (record.Step == stepTerminate || !record.Surge && record.Leaving()):
			seen.State = Terminating // or it is about to be
		case record.Surge:
			seen.State = Detached
		}
		for _, node := range nodes {
			if node.UID == record.Replacement.UID {
				seen.Candidates = []Node{{Node: node, Machine: Machine{ID: record.Replacement.Machine}}}
			}
		}
		seen.Awaited = u.problem(record.Record)
	}
	return observations, nil
}

func (u unreachable) Renew(_ context.Context, _ Locked, record Record, _ MachineState) (wait.Problems, error) {
	return u.problem(record), nil
}

func (u unreachable) problem(record Record) wait.Problems {
	return wait.Problems{{
		Code: methodUnreachable, Object: "What became of " + record.name(),
		Cause:  "cannot be found without the method " + u.name + ": " + wait.Explain(u.cause)[0].Cause,
		Remedy: "Apply the rollout that began with that node.",
	}}
}
