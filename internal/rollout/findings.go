package rollout

import (
	"cmp"
	"slices"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Finding is one thing that a plan has to say.
type Finding struct {
	Kind Kind
	wait.Problem
}

// Kind says what a Finding means for the roll.
type Kind int

// The kinds, in the order in which they are reported. Those before Expected block the roll.
const (
	MissingPermission Kind = iota
	// NoMatch and NoCriterion leave the roll with nothing to do, whatever state the nodes are in.
	NoMatch
	NoCriterion
	// StopRequested, Refusal and NoRoom stop a run before its first change.
	StopRequested
	Refusal
	NoRoom
	// LastNodeRefused stops it before the node that this process runs on.
	LastNodeRefused
	// UnmetGate, Delay and NoRoomYet hold it until it times out, unless they pass. Finishing an open record may cure the last.
	UnmetGate
	Delay
	NoRoomYet
	FailedRecord

	// Expected is a delay that a rule has asked for.
	Expected
	OpenRecord
	// GoesBack says that the run is a rollback.
	GoesBack
	// MayGoBack is GoesBack for a plan that cannot see whether the same apply reverts the target.
	MayGoBack
	// Skipped says why it leaves a node that would otherwise have stopped it.
	Skipped
	// UnusedArgument is well formed, and probably not what was meant.
	UnusedArgument
	VersionSkew
	// LeftOut is about nodes that are out of date, and that no run with these arguments takes.
	LeftOut
	AlreadyBroken
	SocketNotServed
	DataLoss
	Downtime
	Notice
)

// Blocks reports what would stop the roll, or hold it until it timed out.
func (k Kind) Blocks() bool { return k < Expected }

// Findings are in the order of their kinds.
type Findings []Finding

// Of returns the problems of some kinds.
func (all Findings) Of(kinds ...Kind) wait.Problems {
	return all.Where(func(kind Kind) bool { return slices.Contains(kinds, kind) })
}

// Where returns the problems whose kind keep accepts.
func (all Findings) Where(keep func(Kind) bool) (problems wait.Problems) {
	for _, finding := range all {
		if keep(finding.Kind) {
			problems = append(problems, finding.Problem)
		}
	}
	return problems
}

// Refusals returns what stops a run before its first change, the stop annotation aside.
func (all Findings) Refusals() wait.Problems { return all.Of(Refusal, NoRoom) }

func (all *Findings) add(kind Kind, problems ...wait.Problem) {
	at, _ := slices.BinarySearchFunc(*all, kind+1, func(finding Finding, kind Kind) int { return cmp.Compare(finding.Kind, kind) })
	added := make(Findings, len(problems))
	for i, problem := range problems {
		added[i] = Finding{kind, problem}
	}
	*all = slices.Concat((*all)[:at], added, (*all)[at:])
}
