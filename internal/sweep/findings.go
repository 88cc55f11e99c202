package sweep

import (
	"slices"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Verdict is what becomes of a resource.
type Verdict string

// The verdicts.
const (
	Delete Verdict = "delete"
	// DeleteOnTermination is for an interface that would outlive its instance.
	DeleteOnTermination Verdict = "delete_on_termination"
	// Await is for what AWS has yet to release.
	Await Verdict = "wait"
	// Protected is the cluster's, under a safeguard that is never removed.
	Protected Verdict = "protected"
	// Foreign is in the way of the VPC or a security group, and not provably the cluster's.
	Foreign Verdict = "leave"
)

// Finding is a verdict on one resource.
type Finding struct {
	Resource
	Verdict  Verdict
	Evidence string
	// Part is zero for what is Foreign.
	Part Part
	// Orphan marks an interface whose instance is gone.
	Orphan bool
	// Blocks lists the cluster's security groups that a Foreign resource keeps from being deleted.
	Blocks []string

	instance string
	// waitsFor names what must go first.
	waitsFor []string
}

// Findings are in the order of deletion.
type Findings []Finding

// Where returns the findings that match.
func (fs Findings) Where(matches func(Finding) bool) Findings {
	return slices.DeleteFunc(slices.Clone(fs), func(f Finding) bool { return !matches(f) })
}

// Of returns what is the cluster's, among these parts.
func (fs Findings) Of(parts Part) Findings {
	return fs.Where(func(f Finding) bool { return f.Part&parts != 0 })
}

// Lines says what becomes of each finding.
func (fs Findings) Lines() []string {
	var lines []string
	for _, f := range fs {
		switch {
		case f.Verdict == DeleteOnTermination:
			lines = append(lines, "set "+f.String()+" to delete on termination")
		case f.Verdict == Await:
			lines = append(lines, "delete "+f.String()+", unless AWS does")
		case f.Verdict == Delete && f.Kind == Instance:
			lines = append(lines, "terminate "+f.String())
		case f.Verdict == Delete:
			lines = append(lines, "delete "+f.String())
		}
	}
	return lines
}

// Refusals are the findings that no wait will move.
func (fs Findings) Refusals() wait.Problems {
	var problems wait.Problems
	for _, f := range fs {
		if f.Verdict == Protected {
			problems = append(problems, f.problem("deletion_protected", f.Protection,
				"Remove the protection yourself, on the Service or Ingress while that exists and else in AWS, then run again."))
		}
	}
	return problems
}

// Obstacles are the foreign findings that hold one of the cluster's security groups.
func (fs Findings) Obstacles() wait.Problems {
	var problems wait.Problems
	for _, f := range fs {
		if len(f.Blocks) > 0 {
			problems = append(problems, f.problem("foreign_blocker", "holds "+wait.Names(f.Blocks)+" and will be left: "+f.Evidence,
				"Remove what is not the cluster's yourself, unless this same run destroys it."))
		}
	}
	return problems
}
