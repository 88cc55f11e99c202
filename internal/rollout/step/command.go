package step

import (
	"context"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const (
	command Name = "command"
	// commandSucceeded is the gate that a command is.
	commandSucceeded = "command_succeeded"
)

// Command is Update by a command on the node's host, which digest identifies. The node is not well until follow has seen
// that succeed, whatever else it reports.
func Command(digest string, follow Action) Step {
	s := Update("running the command on its host", follow)
	s.Name = command
	s.Begin = func(r *Roll, n *Renewal) {
		beginRenewal(r, n)
		if n.Seen.Old != nil {
			n.Command = record.CommandRun{Criteria: r.Criteria.Digest(), Digest: digest, Selector: r.SelectorText(), Unconfirmed: true}
		}
	}
	s.Run = func(ctx context.Context, p *Pass, n *Renewal) (Result, error) {
		result, err := p.update(ctx, n, follow, "The command succeeded. Correct it, or the criteria, so that it leaves the node up to date, then apply again.")
		if n.Command.Unconfirmed {
			result.Gate, result.Title = commandSucceeded, "The command did not succeed on node %s"
		}
		return result, err
	}
	// A command may have left a node up to date and yet broken. Only a roll with the same criteria counts as the one that began
	// with it, and so follows the command to its end or runs a corrected one.
	s.Resumes = func(r *Roll, n *Renewal) bool {
		corrected := n.Command.Digest != digest && (n.Failure.Gate != "" || !n.Healthy)
		return n.Command.Criteria == r.Criteria.Digest() && (n.Command.Unconfirmed || corrected)
	}
	return s
}

// WouldHideCommand reports a procedure that would put the node back in service with nothing to show how its command ended.
func (p Procedure) WouldHideCommand(n *Renewal) bool {
	return n.Command.Unconfirmed && p.Uncordons() && !p.Steps.Has(command)
}

// commandUnconfirmed repeats how the command failed, where that is known.
func (n *Renewal) commandUnconfirmed() gate.Verdict {
	problem := wait.Problem{
		Code: "command_unconfirmed", Object: "The command on node " + n.Name, Cause: "has not been seen to succeed",
		Remedy: "Apply the rollout that began with that node, with its command corrected if it failed.",
	}
	if n.Failure.Gate == commandSucceeded {
		problem = wait.Problem{Code: n.Failure.Code, Cause: n.Failure.Cause, Remedy: problem.Remedy}
	}
	return gate.Verdict{Gate: commandSucceeded, Problems: wait.Problems{problem}}
}
