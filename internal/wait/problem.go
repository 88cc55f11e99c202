// Package wait holds the one way to wait, and the one way to say what is in the way.
package wait

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// listed is how many items a message spells out before it only counts.
const listed = 20

// Problem is a blocker, a plan warning and an error alike. Object and Cause read as
// one sentence without its full stop; Remedy is whole sentences.
type Problem struct {
	Code   Code
	Object string
	Cause  string
	Remedy string
	// Node and Workload name those of a drain that it is about, if it is about one.
	Node, Workload string
	// Source is zero unless some object's Events may say more.
	Source Source
}

// Source is the pod that a Problem comes down to, or the controller that has not made one.
type Source struct {
	Kind, Namespace, Name string
	// UID tells a pod from an earlier one of its name.
	UID string
	// Node is empty for anything but a node, and a pod that is bound to one.
	Node string
}

func (p Problem) Error() string { return Problems{p}.Error() }

// Problems is an error when it is not empty; see Err.
type Problems []Problem

func (ps Problems) Error() string { return ps.Render("") }

// Err returns nil when there are no problems.
func (ps Problems) Err() error {
	if len(ps) == 0 {
		return nil
	}
	return ps
}

// Has reports whether any of the problems has the code.
func (ps Problems) Has(code Code) bool {
	return slices.ContainsFunc(ps, func(p Problem) bool { return p.Code == code })
}

// Render gives the causes, then outcome (where things stand now), then each remedy once.
func (ps Problems) Render(outcome string) string {
	var causes, remedies []string
	for i, p := range ps {
		causes = append(causes, p.sentence())
		if i < listed && p.Remedy != "" && !slices.Contains(remedies, p.Remedy) {
			remedies = append(remedies, p.Remedy)
		}
	}
	limit := listed
	if ps.Has(Denied) { // each is a rule to add
		limit = len(causes)
	}
	text := strings.TrimSpace(abridge(causes, limit, "\n") + "\n" + outcome)
	return strings.TrimSpace(text + "\n\n" + strings.Join(remedies, "\n"))
}

// InFull is Error with no cause left out, for a list of which every entry must be seen.
func (ps Problems) InFull() string {
	var lines []string
	for _, p := range ps {
		lines = append(lines, p.sentence())
	}
	return strings.Join(lines, "\n")
}

func (p Problem) sentence() string {
	return strings.TrimSuffix(strings.TrimSpace(p.Object+" "+p.Cause), ".") + "."
}

// Headline is the problem's first line, with no full stop.
func (p Problem) Headline() string {
	line, _, _ := strings.Cut(strings.TrimSpace(p.Object+" "+p.Cause), "\n")
	return strings.TrimSuffix(line, ".")
}

// Lines puts one item on each line, and counts those that would not be read anyway.
func Lines(items []string) string { return abridge(items, listed, "\n") }

// Names is Lines for use inside a sentence.
func Names(items []string) string { return abridge(items, 5, ", ") }

func abridge(items []string, limit int, separator string) string {
	if len(items) <= limit {
		return strings.Join(items, separator)
	}
	return fmt.Sprintf("%s%sand %d more", strings.Join(items[:limit], separator), separator, len(items)-limit)
}

// Count gives "1 node" or "3 nodes".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Failure is an operation that stopped: which step, why, and what state it left.
type Failure struct {
	Summary string
	Err     error
	Outcome string
}

func (f *Failure) Error() string { return f.Summary + ": " + f.Detail() }
func (f *Failure) Unwrap() error { return f.Err }

// Detail is everything but the summary.
func (f *Failure) Detail() string { return Explain(f.Err).Render(f.Outcome) }

// AsFailure returns the Failure in err, or makes one under the given summary.
func AsFailure(summary string, err error) *Failure {
	if failure, ok := errors.AsType[*Failure](err); ok {
		return failure
	}
	return &Failure{Summary: summary, Err: err}
}

// Fail names the step that err stopped, unless a deeper step is already named. Nil stays nil.
func Fail(summary string, err error) error {
	if err == nil {
		return nil
	}
	return AsFailure(summary, err)
}

// Brief writes a round duration as people do: 15m, not 15m0s.
func Brief(d time.Duration) string {
	return strings.Replace(strings.Replace(d.String(), "m0s", "m", 1), "h0m", "h", 1)
}
