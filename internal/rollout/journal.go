package rollout

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/history"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const (
	// journalPause keeps a run of many nodes from writing the whole history for each.
	journalPause = 10 * time.Second
	// journalTimeout is how long a run that has ended tries to say so.
	journalTimeout = 10 * time.Second
)

// journal is the entry in the history of one apply.
type journal struct {
	history.Run
	// begun means that the run has not been refused. One that was has changed nothing, and leaves no entry.
	begun bool
	// changed means that the entry is to be written after journalPause, and due that it is to be at once.
	changed, due bool
	savedAt      time.Time
}

func (r *Rollout) openJournal() {
	now := time.Now()
	r.Tally = Tally{Durations: map[string]time.Duration{}}
	r.journal = journal{Run: history.Run{
		ID: history.NewID(now), Who: history.Who(), Method: r.By.Procedure().Name, Scope: r.Scope(), Started: now, Outcome: history.Running,
	}}
}

// beginJournal notes what a rollback of this run would need to know.
func (r *run) beginJournal() {
	if r.journal.begun || !r.roll.Procedure.Drains() {
		return
	}
	r.journal.begun = true
	r.journal.Since = record.WatermarkOf(r.nodes)
	r.journal.Before = r.imagesOf(r.status.Outdated)
}

// noteNode lists a node that this run has worked on.
func (r *run) noteNode(n *step.Renewal, outcome history.Outcome) {
	if !r.of(n).worked && outcome != history.Complete {
		return
	}
	r.journal.Add(history.Node{Name: n.String(), Replacement: n.Replacement.String(), Seconds: seconds(r.elapsed() - r.of(n).began), Outcome: outcome})
	r.journal.changed = true
}

// blame is for a node that had passed.
func (j *journal) blame(node string) {
	if i := slices.IndexFunc(j.Nodes, func(listed history.Node) bool { return listed.Name == node }); i >= 0 {
		j.Nodes[i].Outcome = history.Failed
	}
}

// fail does not wait for the run to end, since it may be killed while it moves pods back.
func (j *journal) fail(failure *wait.Failure) {
	j.Outcome, j.Cause, j.due = history.Failed, headline(failure), true
}

func seconds(span time.Duration) int { return int(span.Round(time.Second).Seconds()) }

// saveJournal keeps the counts up to date, and writes the entry if it is time.
func (r *run) saveJournal(ctx context.Context) error {
	j := &r.journal
	j.Done, j.Total = r.done, r.total
	if r.rollback != nil {
		j.Done, j.Total = j.Done+r.rollback.done, j.Total+r.rollback.total
	}
	if !j.begun || !j.due && (!j.changed || time.Since(j.savedAt) < journalPause) {
		return nil
	}
	return r.writeJournal(ctx, r.cluster.Client)
}

func (r *Rollout) writeJournal(ctx context.Context, client *kube.Client) error {
	j := &r.journal
	if err := history.Save(ctx, client, &j.Run); err != nil {
		return err
	}
	j.changed, j.due, j.savedAt = false, false, time.Now()
	r.Tally.RunID = j.ID
	return nil
}

// closeJournal writes how the run has ended, and returns its error with its id. A write that fails changes nothing of the result.
func (r *Rollout) closeJournal(ctx context.Context, client *kube.Client, result error, complete bool) error {
	j := &r.journal
	if _, isIdle := errors.AsType[idle](result); isIdle || !j.begun {
		return result
	}
	j.Ended = time.Now()
	j.Outcome, j.Cause = r.outcome(ctx, result, complete)
	limited, cancel := context.WithTimeout(context.WithoutCancel(ctx), journalTimeout)
	defer cancel()
	if err := r.writeJournal(limited, client); err != nil {
		r.Progress(Event{Doing: "The history does not say how this run has ended", Waiting: wait.Explain(err)})
	}
	if result == nil || r.Tally.RunID == "" {
		return result
	}
	failure := *wait.AsFailure("Cannot renew the nodes", result)
	failure.Outcome = strings.TrimSpace(failure.Outcome + " This was run " + j.ID + ".")
	return &failure
}

func (r *Rollout) outcome(ctx context.Context, result error, complete bool) (history.Outcome, string) {
	if result == nil && complete {
		return history.Complete, ""
	}
	if result == nil {
		return history.Incomplete, r.whyIncomplete()
	}
	failure := wait.AsFailure("Cannot renew the nodes", result)
	switch {
	case r.journal.Outcome == history.Failed:
	case errors.Is(ctx.Err(), context.Canceled):
		return history.Interrupted, ""
	case wait.Explain(failure.Err).Has(kube.StopRequested):
		return history.Stopped, headline(failure)
	}
	return history.Failed, headline(failure)
}

func (r *Rollout) whyIncomplete() string {
	switch tally := r.Tally; {
	case tally.OutOfTime:
		return "It has reached max_duration"
	case !tally.NextOpening.IsZero():
		return "No node may start until " + tally.NextOpening.UTC().Format(time.RFC3339)
	case len(tally.Skipped) > 0:
		return "It has skipped " + wait.Count(len(tally.Skipped), "node") + ": " + tally.Skipped[0].Headline()
	}
	return "Nodes are left for another run"
}
