// Package history is the stored form of the last runs, and of the progress of the one under way. Every release reads what
// an earlier one has stored.
package history

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/user"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
)

const (
	// ConfigMap is the one in kube-system that holds the runs, each under its id.
	ConfigMap = "kubecycle-history"
	// MostRuns is how many are kept.
	MostRuns = 20
	// MostNodes is how many nodes each run lists.
	MostNodes = 200
	// mostBytes leaves room within the 1 MiB of a ConfigMap.
	mostBytes = 900 << 10
)

// Outcome is how a run has ended.
type Outcome string

// The outcomes. One that stays Running after its Lease has gone was killed.
const (
	Running Outcome = "running"
	// Complete and Incomplete are both successes. The latter has left nodes for another run.
	Complete    Outcome = "complete"
	Incomplete  Outcome = "incomplete"
	Failed      Outcome = "failed"
	Stopped     Outcome = "stopped"
	Interrupted Outcome = "interrupted"
)

// Run is one apply of one resource. It holds no credential and no log.
type Run struct {
	ID string `json:"id"`
	// Number orders the runs, whatever their runners' clocks say.
	Number int    `json:"number"`
	Who    string `json:"who"`
	Method string `json:"method"`
	// Scope is its groups and selectors. The runs of one Method and Scope are taken for those of one resource.
	Scope   string    `json:"scope,omitempty"`
	Started time.Time `json:"started"`
	Ended   time.Time `json:"ended,omitzero"`
	Outcome Outcome   `json:"outcome"`
	// Cause says why it has stopped, or has left nodes.
	Cause string `json:"cause,omitempty"`
	Done  int    `json:"done"`
	Total int    `json:"total"`
	Nodes []Node `json:"nodes,omitempty"`

	// RollbackOf is the run that it goes back on, and BadNodesGone means that it has got all the way.
	RollbackOf   string `json:"rollbackOf,omitempty"`
	BadNodesGone bool   `json:"badNodesGone,omitempty"`
	// Since tells the nodes that have joined since it began, and Before is what those ran that were out of date then.
	Since  record.Watermark `json:"since"`
	Before []Image          `json:"before,omitempty"`
}

// Node is one that a run has taken.
type Node struct {
	Name string `json:"name"`
	// Replacement is empty for one that was renewed in place, or for which none came.
	Replacement string  `json:"replacement,omitempty"`
	Seconds     int     `json:"seconds"`
	Outcome     Outcome `json:"outcome"`
}

// Skipped is the outcome of a node that was put back in service while the run went on.
const Skipped Outcome = "skipped"

// Add lists a node, in place of an earlier entry for it. Beyond MostNodes, the earliest that is complete makes way.
func (r *Run) Add(node Node) {
	r.Nodes = append(slices.DeleteFunc(r.Nodes, func(other Node) bool { return other.Name == node.Name }), node)
	if len(r.Nodes) > MostNodes {
		i := max(0, slices.IndexFunc(r.Nodes, func(other Node) bool { return other.Outcome == Complete }))
		r.Nodes = slices.Delete(r.Nodes, i, i+1)
	}
}

// NewID gives the minute, and tells runs of one minute apart.
func NewID(now time.Time) string {
	return now.UTC().Format("20060102-1504-") + strings.ToLower(rand.Text()[:4])
}

// Who names this process's user and host, as far as the system tells.
func Who() string {
	host, _ := os.Hostname()
	if current, err := user.Current(); err == nil {
		return current.Username + "@" + host
	}
	return host
}

var idForm = regexp.MustCompile(`^\d{8}-\d{4}-[a-z2-7]{4}$`)

// ParseID accepts any letter case.
func ParseID(text string) (string, error) {
	id := strings.ToLower(strings.TrimSpace(text))
	if !idForm.MatchString(id) {
		return "", fmt.Errorf("%q is not the id of a run, such as 20261201-2200-k3xq; take it from the error, last_run.id or kubectl kubecycle history", text)
	}
	return id, nil
}

// Runs has the newest first.
type Runs []Run

func stored(client *kube.Client) kube.Records[json.RawMessage] {
	return kube.Records[json.RawMessage]{Client: client, Name: ConfigMap}
}

// Load passes over an entry that cannot be read, since no roll should wait for one.
func Load(ctx context.Context, client *kube.Client) (Runs, error) {
	texts, err := stored(client).LoadText(ctx)
	return decode(texts), err
}

func decode(texts map[string]json.RawMessage) (runs Runs) {
	for id, text := range texts {
		var run Run
		if json.Unmarshal(text, &run) == nil && run.ID == id {
			runs = append(runs, run)
		}
	}
	slices.SortFunc(runs, func(a, b Run) int { return cmp.Or(cmp.Compare(b.Number, a.Number), cmp.Compare(b.ID, a.ID)) })
	return runs
}

// Save numbers a run that is new, and drops those that there is no room for. The caller holds the Lease.
func Save(ctx context.Context, client *kube.Client, run *Run) error {
	texts, err := stored(client).LoadText(ctx)
	if err != nil {
		return err
	}
	if earlier := decode(texts); run.Number == 0 && len(earlier) > 0 {
		run.Number = earlier[0].Number + 1
	}
	run.Number = max(run.Number, 1)
	texts[run.ID], err = json.Marshal(run)
	if err != nil {
		return fmt.Errorf("encode run %s: %w", run.ID, err)
	}
	kept := keep(texts)
	dropped := slices.DeleteFunc(slices.Collect(maps.Keys(texts)), func(id string) bool { return slices.Contains(kept, id) })
	return stored(client).Write(ctx, map[string]json.RawMessage{run.ID: texts[run.ID]}, dropped)
}

// keep returns the ids of the newest runs. The last that has taken a node is always among them, so that no number of retries hides it from a rollback.
func keep(texts map[string]json.RawMessage) (ids []string) {
	runs := decode(texts)
	if i := slices.IndexFunc(runs, func(run Run) bool { return len(run.Nodes) > 0 }); i > 1 {
		runs = slices.Concat(runs[:1], runs[i:i+1], runs[1:i], runs[i+1:])
	}
	size := 0
	for _, run := range runs[:min(len(runs), MostRuns)] {
		size += len(texts[run.ID])
		if size <= mostBytes {
			ids = append(ids, run.ID)
		}
	}
	return ids
}
