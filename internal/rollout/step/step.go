// Package step holds the steps of a node's renewal, one in each file. A step looks at the cluster, acts if it must, and
// answers done, waiting or failed. It never sleeps: one that is waiting is run again in the next pass.
package step

import (
	"context"
	"slices"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Step is one entry in a method's list.
type Step struct {
	Name Name
	// Stage is stored before the step runs. A step with none runs before the record exists, and must change nothing.
	Stage record.Stage
	// Doing is what the node is said to be doing. EventReason is the reason of its Kubernetes Event, if it is the first step of its stage.
	Doing, EventReason string
	// Title heads its error. It has a %s for the node.
	Title string
	// Rules are what it needs of Kubernetes.
	Rules []kube.Rule
	// Begin, unless it is nil, changes the record just before it is stored with this step's stage.
	Begin func(*Roll, *Renewal)
	// Run fails the node with an error, unless that is transient.
	Run func(context.Context, *Pass, *Renewal) (Result, error)
	// Resumes, unless it is nil, reports a record that the step must run for again although its node is up to date.
	Resumes func(*Roll, *Renewal) bool
}

// Name tells one kind of step from another.
type Name string

// Action is a method's own part of a step. It is called again for as long as it returns a problem.
type Action func(ctx context.Context, cluster *Cluster, open record.Record, state MachineState) (wait.Problems, error)

// Result is a step's answer. The zero Result is done, one with Problems is waiting, and one that is also Final has failed.
// A wait that outlasts its timeout fails too.
type Result struct {
	gate.Verdict
	// Untimed means that the wait ends by itself, so no timeout runs meanwhile.
	Untimed bool
	// Blocked means that a drain has no pod on its way, and waits only for what may never come.
	Blocked bool
	// Store has the record stored before another step runs.
	Store bool
	// Title, unless it is empty, takes the place of the step's.
	Title string
}

// Waiting is done if there is no problem.
func Waiting(problems wait.Problems) Result { return Result{Verdict: gate.Verdict{Problems: problems}} }

// List is a node's steps, in order.
type List []Step

// Has reports whether the list has a step of that kind.
func (l List) Has(name Name) bool {
	return slices.ContainsFunc(l, func(s Step) bool { return s.Name == name })
}

// Only returns the steps that keep accepts.
func (l List) Only(keep func(Step) bool) List {
	return slices.DeleteFunc(slices.Clone(l), func(s Step) bool { return !keep(s) })
}

// Outcome is where one pass has left a node.
type Outcome struct {
	// Step is the first that is not done, or else the last, and Index its place among those that ran.
	Step  Step
	Index int
	Result
	Err error
	// Unsure means that the wait is for an error to pass, and says nothing of the node.
	Unsure bool
}

// Done reports that every step that ran is done.
func (o Outcome) Done() bool { return o.Err == nil && o.Passed() && !o.Store }

// Run runs the steps of the node's stage until one is not done. It begins with the first in every pass, so that what has passed
// is checked for as long as the stage lasts.
func (p *Pass) Run(ctx context.Context, n *Renewal) (outcome Outcome) {
	for i, s := range n.current() {
		outcome = Outcome{Step: s, Index: i}
		outcome.Result, outcome.Err = p.runStep(ctx, s, n)
		if wait.Transient(outcome.Err) {
			outcome = Outcome{Step: s, Index: i, Result: Waiting(wait.Explain(outcome.Err)), Unsure: true}
		}
		if !outcome.Done() {
			break
		}
	}
	if outcome.Gate == gate.WorkloadsRecovered {
		outcome.Problems = slices.Concat(outcome.Problems, p.newNodesDown())
	}
	return p.endedBySignal(n, outcome)
}

// endedBySignal ends any wait when an alarm or a query fires, and names that first. A termination cannot be called off,
// and a repair may be what quiets the signal.
func (p *Pass) endedBySignal(n *Renewal, outcome Outcome) Outcome {
	ends := outcome.Step.Name != terminate && outcome.Step.Name != finish
	if !ends || outcome.Err != nil || outcome.Passed() || n.Phase != Working || n.Origin == Repair {
		return outcome
	}
	firing, err := p.firing()
	if err != nil || firing.Passed() || firing.Gate == outcome.Gate {
		return outcome
	}
	others := slices.DeleteFunc(slices.Clone(outcome.Problems), func(problem wait.Problem) bool { return problem.Source == wait.Source{} })
	firing.Problems = slices.Concat(firing.Problems, others)
	return Outcome{Step: outcome.Step, Index: outcome.Index, Result: Result{Verdict: firing, Title: failedChecks}}
}

func (p *Pass) runStep(ctx context.Context, s Step, n *Renewal) (Result, error) {
	if p.halts(n) {
		return Result{}, ErrHalted
	}
	if err := p.markOld(ctx, n); err != nil {
		return Result{}, err
	}
	if err := p.markReplacement(ctx, n); err != nil {
		return Result{}, err
	}
	if problems, err := n.removeExcess(ctx); err != nil || len(problems) > 0 {
		return Waiting(problems), err
	}
	if result, err := p.obeyRequests(s, n); err != nil || !result.Passed() {
		return result, err
	}
	return s.Run(ctx, p, n)
}

// current returns the steps of the node's stage. Those of a record that an earlier run left only verify it, or see its termination through.
func (n *Renewal) current() List {
	switch {
	case n.Phase == Admitting:
		return n.steps().Only(func(s Step) bool { return s.Stage == "" })
	case n.Phase == Working:
		return n.steps().Only(func(s Step) bool { return s.Stage == n.Stage })
	case n.Seen.State == Terminating:
		return n.Procedure.Steps.Only(func(s Step) bool { return s.Name == terminate })
	case n.InPlace && !n.Procedure.Uncordons(): // another method has taken it over, or cannot be used
		return List{VerifyNode(), Uncordon(), VerifyWorkloads()}
	}
	return n.steps().Only(func(s Step) bool { return s.Stage == record.Verify })
}

func (n *Renewal) steps() List {
	if n.Surge && n.Procedure.Surges() {
		return n.Procedure.SurgeSteps
	}
	return n.Procedure.Steps
}

// Advance takes a node whose steps are done to its next stage, and returns the first step of that. It is false after the last.
func (r *Roll) Advance(n *Renewal) (next Step, more bool) {
	done := n.Stage
	if n.Phase == Admitting {
		done = ""
		n.beginWork()
	}
	steps := n.steps()
	for i, s := range steps[1:] {
		if steps[i].Stage == done && s.Stage != done {
			n.enter(s.Stage)
			if s.Begin != nil {
				s.Begin(r, n)
			}
			return s, true
		}
	}
	return Step{}, false
}
