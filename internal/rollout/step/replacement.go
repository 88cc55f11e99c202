package step

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// The gates that the engine itself makes: there is a node to judge, and it meets the criteria.
const (
	replacementJoined = "replacement_joined"
	upToDate          = "up_to_date"
)

// launchPatience lets a pool try another zone or instance type after a launch has failed.
const launchPatience = 30 * time.Second

// watch is what a run remembers of a record's replacements from one pass to the next.
type watch struct {
	// EarlierFailedLaunch is from before this run, and launchFailedAt when it first saw a later one.
	EarlierFailedLaunch string
	launchFailedAt      time.Time
	// excessRemoved means that Seen.RemoveExcess has been called.
	excessRemoved bool
	// passed means that the node which serves in the end has passed its gates, and has been opened to workloads.
	passed bool
	// failingUnder is the record's FailedUnder, were it to fail now.
	failingUnder string
	// untolerated are the taints that keep the node's pods off its replacement, and taintedSince when there first were any.
	untolerated  []corev1.Taint
	taintedSince time.Time
	// silence is the failure of a replacement whose kubelet stopped reporting in its soak, and reclaimed counts those that then went.
	silence   gate.Verdict
	reclaimed int
}

// Claim makes a candidate the record's replacement.
func (n *Renewal) Claim(candidate selection.Node) {
	if !n.Replacement.Is(candidate.Ref()) && n.Seen.State != Serving {
		if !n.silence.Passed() {
			n.reclaimed++
		}
		n.silence = gate.Verdict{}
		n.checks, n.soaking, n.passed = nil, false, false
		n.FailedUnder = ""
	}
	n.Replacement = candidate.Ref()
	n.Seen.Replacement = &candidate
}

// LoseReplacement also drops the demands on it, which may be what a revert has just given up.
func (n *Renewal) LoseReplacement() {
	n.Replacement = record.Ref{}
	n.Demands = nil
	n.checks = nil
}

func (p *Pass) checkReplacement(ctx context.Context, n *Renewal) (gate.Verdict, error) {
	if n.Seen.Replacement == nil {
		return p.checkMissing(ctx, n)
	}
	replacement, verdict, err := p.checkCandidate(ctx, n, *n.Seen.Replacement)
	if err != nil {
		return verdict, err
	}
	n.Seen.Replacement = &replacement
	if verdict.Passed() {
		verdict, err = p.checkSettled(ctx, n)
	} else {
		err = p.findPassingSpare(ctx, n)
	}
	if err == nil && !verdict.Passed() && n.Seen.Launches != "" {
		n.failingUnder, err = p.failingUnder(ctx, n, replacement)
	}
	return n.giveUpOnLaunch(verdict, p.Now), err
}

// checkMissing keeps a gate failed when the failed replacement has only been scaled in, as an autoscaler does with
// a node that never turned Ready. Otherwise each retry would take one more node from the group.
func (p *Pass) checkMissing(ctx context.Context, n *Renewal) (gate.Verdict, error) {
	verdict := gate.Verdict{Gate: replacementJoined, Problems: n.Seen.Awaited}
	if verdict.Passed() && (n.Phase == Working || n.TerminationBegan()) { // any other record gets its surge when it is taken up again
		verdict.Problems = n.Seen.Unreplaced
	}
	if n.FailedUnder == "" || !verdict.Passed() {
		return n.giveUpOnLaunch(verdict, p.Now), nil
	}
	digest, err := p.launchDigest(ctx, n)
	if digest == n.FailedUnder {
		verdict.Final = true
		verdict.Problems = wait.Problems{{
			Code: "failed_replacement_removed", Object: "The failed replacement of " + n.String(),
			Cause:  "was removed, and no node has passed in its place",
			Remedy: "Fix the launch template or the DaemonSet. If the fault lay elsewhere, add a node to the group, which is then checked.",
		}}
	}
	return verdict, err
}

// checkCandidate reads a candidate live, and judges it.
func (p *Pass) checkCandidate(ctx context.Context, n *Renewal, candidate selection.Node) (_ selection.Node, _ gate.Verdict, err error) {
	name := candidate.Ref().String()
	if candidate.Node != nil {
		candidate.Node, err = p.Cluster.Node(ctx, kube.RefTo(candidate))
	}
	if candidate.Node == nil {
		return candidate, gate.Verdict{Gate: replacementJoined, Problems: wait.Problems{{
			Code: "replacement_not_joined", Object: "The replacement " + name, Cause: "has not joined the cluster", Remedy: n.Procedure.Remedy,
		}}}, err
	}
	candidate, err = p.describe(ctx, candidate, candidate.Machine.Group != "")
	if err != nil {
		return candidate, gate.Verdict{}, err
	}
	if reason := p.criteriaFor(n).Reason(candidate); reason != "" {
		return candidate, gate.Verdict{Gate: upToDate, Final: len(n.Seen.Awaited) == 0, Problems: wait.Problems{{
			Code: "replacement_out_of_date", Object: "The replacement " + name, Cause: "is out of date too: " + reason, Remedy: n.Procedure.Remedy,
		}}}, nil
	}
	verdict, err := p.checksOf(n).Run(ctx, gate.OnReplacement, p.view, p.subject(n, &candidate))
	return candidate, verdict, err
}

// criteriaFor gives those that a replacement must meet. A run that selects the record overrides a stored demand with its own
// of that kind, so that a revert passes. Its other criteria judge only a replacement that it launched itself.
func (r *Roll) criteriaFor(n *Renewal) (criteria selection.Criteria) {
	stored := maps.Clone(n.Demands)
	for _, criterion := range r.Criteria {
		if _, demanded := stored[criterion.Name()]; n.Scope >= Selected && demanded || n.Scope >= Own && n.Launched {
			criteria = append(criteria, criterion)
			delete(stored, criterion.Name())
		}
	}
	for _, name := range slices.Sorted(maps.Keys(stored)) {
		if criterion := selection.ParseDemand(name, stored[name]); criterion != nil {
			criteria = append(criteria, criterion)
		}
	}
	return criteria
}

// checkSettled is for a replacement that has passed the gates on the node itself.
func (p *Pass) checkSettled(ctx context.Context, n *Renewal) (gate.Verdict, error) {
	if len(n.Seen.Unsettled) > 0 {
		return gate.Verdict{Gate: replacementJoined, Problems: n.Seen.Unsettled}, nil
	}
	if verdict, err := p.checkTargets(ctx, n, n.Seen.Replacement.Node); err != nil || !verdict.Passed() {
		return verdict, err
	}
	n.untolerated = slices.DeleteFunc(n.tolerance.Barring(drain.Unheld(n.Seen.Replacement.Node)), func(taint corev1.Taint) bool {
		_, lasts := p.lastingTaints.Load(taint.Key)
		return lasts
	})
	if len(n.untolerated) > 0 {
		return gate.Verdict{}, nil
	}
	return p.probe(ctx, n, n.Seen.Replacement)
}

// StartupTaint is the code of awaitTaints.
const StartupTaint wait.Code = "startup_taint"

// awaitTaints holds a node while its replacement has a start-up taint of the user's own. Nothing tells one from a taint
// that is meant to stay, so after gate_timeout the run takes it for that, and leaves the rest to the placement check.
func (p *Pass) awaitTaints(n *Renewal) Result {
	if len(n.untolerated) == 0 {
		return Result{}
	}
	n.taintedSince = cmp.Or(n.taintedSince, p.Now)
	if p.Now.Sub(n.taintedSince) >= p.GateTimeout {
		for _, taint := range n.untolerated {
			p.lastingTaints.Store(taint.Key, true)
		}
	}
	return Result{Untimed: true, Verdict: gate.Verdict{Problems: wait.Problems{{
		Code: StartupTaint, Object: "Node " + n.Replacement.Name, Cause: "still has the taint " + n.untolerated[0].ToString(),
		Remedy: "Apply again to continue.",
	}}}}
}

func (p *Pass) findPassingSpare(ctx context.Context, n *Renewal) error {
	for _, candidate := range n.Seen.Candidates {
		if candidate.Node == nil || p.Renewals.Claims(candidate) {
			continue
		}
		candidate, verdict, err := p.checkCandidate(ctx, n, candidate)
		if err != nil {
			return err
		}
		if verdict.Passed() {
			n.Seen.PassingSpare = &candidate
			break
		}
	}
	return nil
}

// giveUpOnLaunch ends the wait for a pool that keeps failing to launch. A failure from before this run may have been fixed since.
func (n *Renewal) giveUpOnLaunch(verdict gate.Verdict, now time.Time) gate.Verdict {
	switch {
	case !n.launchFailed() || verdict.Gate != replacementJoined:
		n.launchFailedAt = time.Time{}
	case n.launchFailedAt.IsZero():
		n.launchFailedAt = now
	case now.Sub(n.launchFailedAt) >= launchPatience:
		verdict.Final = true
	}
	return verdict
}

func (n *Renewal) launchFailed() bool {
	return n.Seen.FailedLaunch != "" && n.Seen.FailedLaunch != n.EarlierFailedLaunch
}

// failingUnder is empty for a replacement that would not be launched the same again.
func (p *Pass) failingUnder(ctx context.Context, n *Renewal, replacement selection.Node) (string, error) {
	if replacement.Machine.AnyDrift() != "" {
		return "", nil
	}
	if replacement.Node == nil {
		return p.launchDigest(ctx, n)
	}
	for _, key := range gate.DaemonSetsOf(n.Gates) {
		stale, err := p.Cluster.HasStalePod(ctx, key, replacement.Name)
		if stale || err != nil && !errors.Is(err, daemonset.ErrNotFound) {
			return "", err
		}
	}
	return p.launchDigest(ctx, n)
}

// launchDigest stands for what the pool would launch now, and for the DaemonSets that would run there.
func (p *Pass) launchDigest(ctx context.Context, n *Renewal) (string, error) {
	text := n.Seen.Launches
	for _, key := range gate.DaemonSetsOf(n.Gates) {
		revision, err := p.Cluster.DaemonSetRevision(ctx, key)
		if err != nil && !errors.Is(err, daemonset.ErrNotFound) {
			return "", err
		}
		text += "\n" + revision
	}
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text))), nil
}
