package kubectl

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/forecast"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// severity is how bad a finding is. The first two block a drain.
type severity string

const (
	dataLoss severity = "data loss"
	blocker  severity = "blocker"
	downtime severity = "downtime"
	delay    severity = "delay"
	note     severity = "note"
)

// severities has the worst first.
var severities = []severity{dataLoss, blocker, downtime, delay, note}

func (s severity) rank() int { return slices.Index(severities, s) }

func (s severity) color() color {
	return map[severity]color{dataLoss: red, blocker: red, downtime: yellow, delay: blue, note: faint}[s]
}

func severityOf(f rollout.Finding) severity {
	switch {
	case slices.Contains([]wait.Code{forecast.LocalVolume, "pod_emptydir_data", "pod_unmanaged"}, f.Code):
		return dataLoss
	case f.Kind.Blocks():
		return blocker
	case f.Kind == rollout.Downtime:
		return downtime
	case f.Kind == rollout.Expected:
		return delay
	}
	return note
}

// report is what check prints.
type report struct {
	Nodes   int  `json:"nodes"`
	Blocked bool `json:"blocked"`
	// Subjects has the worst first.
	Subjects []subject `json:"subjects"`
}

// subject is a workload, or else the node or other object that some findings are about.
type subject struct {
	Name     string    `json:"name"`
	Severity severity  `json:"severity"`
	Findings []finding `json:"findings"`
}

type finding struct {
	Severity severity  `json:"severity"`
	Code     wait.Code `json:"code"`
	Node     string    `json:"node,omitempty"`
	Object   string    `json:"object"`
	Cause    string    `json:"cause"`
	Remedy   string    `json:"remedy,omitempty"`
}

func reportOf(plan *rollout.Plan) report {
	found := report{Nodes: len(plan.Nodes), Subjects: []subject{}}
	byName := map[string][]finding{}
	for _, f := range plan.Findings {
		name := cmp.Or(f.Workload, f.Object)
		byName[name] = append(byName[name], finding{severityOf(f), f.Code, f.Node, f.Object, f.Cause, f.Remedy})
		found.Blocked = found.Blocked || f.Kind.Blocks()
	}
	for name, findings := range byName {
		slices.SortStableFunc(findings, func(a, b finding) int {
			return cmp.Or(cmp.Compare(a.Severity.rank(), b.Severity.rank()), cmp.Compare(a.Code, b.Code), cmp.Compare(a.Object, b.Object))
		})
		found.Subjects = append(found.Subjects, subject{name, findings[0].Severity, findings})
	}
	slices.SortFunc(found.Subjects, func(a, b subject) int {
		return cmp.Or(cmp.Compare(a.Severity.rank(), b.Severity.rank()), cmp.Compare(a.Name, b.Name))
	})
	return found
}

func (r report) draw(s *screen) {
	namesArguments := false
	for _, about := range r.Subjects {
		s.line(bold, about.Name)
		for rest := about.Findings; len(rest) > 0; {
			first, alike := rest[0], 1
			for alike < len(rest) && rest[alike].Code == first.Code {
				alike++
			}
			first.draw(s, about.Name, alike-1)
			namesArguments = namesArguments || strings.Contains(first.Remedy, "_")
			rest = rest[alike:]
		}
		s.blank()
	}
	if namesArguments {
		s.line(faint, "Names such as drain.rules are arguments of terraform-provider-kubecycle.")
	}
	s.line(bold, r.summary())
}

func (f finding) draw(s *screen, subject string, more int) {
	const labelWidth = 13
	object := f.Object
	if object == subject {
		object = "It"
	}
	text := strings.TrimSuffix(object+" "+f.Cause, ".") + "."
	if more > 0 {
		text += fmt.Sprintf(" (%d more like this.)", more)
	}
	s.row(cell{"  " + string(f.Severity), f.Severity.color(), labelWidth}, cell{text: text})
	if f.Remedy != "" {
		s.row(cell{"  remedy", green, labelWidth}, cell{text: f.Remedy})
	}
}

func (r report) summary() string {
	var counts []string
	for _, level := range severities {
		with := slices.DeleteFunc(slices.Clone(r.Subjects), func(about subject) bool { return about.Severity != level })
		if len(with) > 0 {
			counts = append(counts, fmt.Sprintf("%s %d", level, len(with)))
		}
	}
	drains := "A drain of " + wait.Count(r.Nodes, "node")
	switch {
	case len(counts) == 0:
		return drains + " would not be blocked, and nothing would go down or be lost."
	case r.Blocked:
		return drains + " would be blocked: " + strings.Join(counts, ", ") + "."
	}
	return drains + " would not be blocked. Found above: " + strings.Join(counts, ", ") + "."
}
