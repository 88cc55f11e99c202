package rollout

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/history"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
)

// publish puts on the Lease where the run stands, and what it is doing as a whole if that is not the zero Event.
func (r *run) publish(doing Event) {
	j := r.journal
	progress := history.Progress{
		ID: j.ID, Who: j.Who, Method: j.Method, Scope: j.Scope, RollbackOf: j.RollbackOf, Done: j.Done, Skipped: len(r.Tally.Skipped), Total: j.Total,
		Seconds: seconds(time.Since(j.Started)), SecondsLeft: seconds(r.timeLeft()), Doing: doing.String(),
	}
	if progress.Doing == "" && len(r.baseline.lost) > 0 {
		progress.Doing = problemsOf(r.baseline.lost)[0].Headline()
	}
	for _, n := range r.renewals.Where((*step.Renewal).Watched) {
		if len(progress.Nodes) < history.MostInFlight {
			progress.Nodes = append(progress.Nodes, r.inFlight(n))
		} else {
			progress.Unlisted++
		}
	}
	text, _ := json.Marshal(progress) // it holds only text and numbers
	r.cluster.Lease.Publish(string(text))
}

func (r *run) inFlight(n *step.Renewal) history.InFlight {
	t := r.of(n)
	node := history.InFlight{
		Name: n.String(), Replacement: n.Replacement.String(), Step: cmp.Or(string(t.step), "admit"), Seconds: seconds(r.elapsed() - t.began),
	}
	if n.Phase == step.Rechecking {
		node.Step = "recheck"
	}
	if waiting := t.waiting.Problems; len(waiting) > 0 {
		node.WaitingFor, node.AlsoWaitingFor = fmt.Sprintf("%.400s", waiting[0].Headline()), len(waiting)-1
	}
	return node
}

// timeLeft goes by the latest nodes, since the canary takes longer. It is zero where it cannot be told.
func (r *run) timeLeft() time.Duration {
	const latest = 10
	var took []time.Duration
	for _, node := range r.journal.Nodes {
		if node.Outcome == history.Complete {
			took = append(took, time.Duration(node.Seconds)*time.Second)
		}
	}
	if len(took) == 0 || r.failure != nil {
		return 0
	}
	took = took[max(min(1, len(took)-1), len(took)-latest):]
	var each time.Duration
	for _, one := range took {
		each += one / time.Duration(len(took))
	}
	inFlight, work := r.renewals.Where((*step.Renewal).InFlight), time.Duration(0)
	if !r.windingDown() {
		work = each * time.Duration(len(r.queue))
	}
	for _, n := range inFlight {
		spent := r.elapsed() - r.of(n).began
		if spent > 3*each { // it is held up by something that the others were not
			return 0
		}
		work += max(each-spent, each/10)
	}
	return work / time.Duration(max(1, len(inFlight)))
}
