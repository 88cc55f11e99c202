package kubectl

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/history"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// killed is the outcome of a run that has never said how it ended.
const killed history.Outcome = "killed"

// pastRun is a run without what only a rollback needs.
type pastRun struct {
	ID         string          `json:"id"`
	Who        string          `json:"who"`
	Method     string          `json:"method"`
	Scope      string          `json:"scope,omitempty"`
	RollbackOf string          `json:"rollbackOf,omitempty"`
	Started    time.Time       `json:"started"`
	Ended      time.Time       `json:"ended,omitzero"`
	Outcome    history.Outcome `json:"outcome"`
	Cause      string          `json:"cause,omitempty"`
	Done       int             `json:"done"`
	Total      int             `json:"total"`
	Nodes      []history.Node  `json:"nodes,omitempty"`
}

// pastRunOf takes the id of the run that is live now, if there is one.
func pastRunOf(run history.Run, live string) pastRun {
	if run.Outcome == history.Running && run.ID != live {
		run.Outcome = killed
	}
	return pastRun{
		ID: run.ID, Who: run.Who, Method: run.Method, Scope: run.Scope, RollbackOf: run.RollbackOf, Started: run.Started, Ended: run.Ended,
		Outcome: run.Outcome, Cause: run.Cause, Done: run.Done, Total: run.Total, Nodes: run.Nodes,
	}
}

func (p plugin) history() *cobra.Command {
	var output format
	command := &cobra.Command{Use: "history", Short: fmt.Sprintf("List the last %d runs, the newest first", history.MostRuns), Args: cobra.NoArgs}
	output.addTo(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		client, err := p.connect(command.Context())
		if err != nil {
			return err
		}
		runs, err := readHistory(command.Context(), client)
		if err != nil {
			return err
		}
		if output.json {
			return writeJSON(p.out, runs)
		}
		s := screenOf(p.out)
		drawHistory(s, runs)
		return s.writeTo(p.out)
	}
	return command
}

func readHistory(ctx context.Context, client *kube.Client) ([]pastRun, error) {
	lease, holderState, err := (&statusReader{client: client}).readLease(ctx)
	if err != nil {
		return nil, err
	}
	live := ""
	if progress := progressOf(lease); progress != nil && holderState == running {
		live = progress.ID
	}
	runs, err := history.Load(ctx, client)
	past := []pastRun{}
	for _, run := range runs {
		past = append(past, pastRunOf(run, live))
	}
	return past, err
}

func drawHistory(s *screen, runs []pastRun) {
	if len(runs) == 0 {
		s.line(plain, "No roll has run in this cluster.")
	}
	for i, run := range runs {
		if i > 0 {
			s.blank()
		}
		s.row(cell{text: run.ID + "  ", color: bold}, cell{text: run.result(), color: run.color()})
		s.row(cell{width: 2}, cell{text: run.what() + ", by " + run.Who + ", from " + run.Started.Local().Format(time.DateTime+" MST")})
		if run.Cause != "" {
			s.row(cell{width: 2}, cell{text: run.Cause})
		}
		var rows [][]cell
		for _, node := range run.Nodes {
			outcome := string(node.Outcome)
			if node.Replacement != "" {
				outcome += ", with replacement " + node.Replacement
			}
			rows = append(rows, []cell{{}, {text: node.Name}, {text: span(node.Seconds)}, {text: outcome, color: colorOf(node.Outcome)}})
		}
		s.table(rows)
	}
}

func (r pastRun) what() string {
	what := strings.TrimSpace(r.Method + " " + r.Scope)
	if r.RollbackOf != "" {
		what += ", a rollback of " + r.RollbackOf
	}
	return what
}

func (r pastRun) result() string {
	result := fmt.Sprintf("%s, with %d of %s done", r.Outcome, r.Done, wait.Count(r.Total, "node"))
	if !r.Ended.IsZero() {
		result += " in " + span(int(r.Ended.Sub(r.Started).Seconds()))
	}
	return result
}

func (r pastRun) color() color { return colorOf(r.Outcome) }

func colorOf(outcome history.Outcome) color {
	switch outcome {
	case history.Complete:
		return green
	case history.Failed, killed:
		return red
	case history.Running:
		return blue
	default:
		return yellow
	}
}
