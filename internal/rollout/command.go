package rollout

import (
	"crypto/sha256"
	"fmt"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// commandSucceeded is the gate that the engine makes for a method that RunsCommand.
const commandSucceeded = "command_succeeded"

// CommandRun is stored before a command starts on a record's host.
type CommandRun struct {
	// Criteria is a digest of those that called for the command, and Digest is as in Traits.
	Criteria string `json:"criteria"`
	Digest   string `json:"digest"`
	// Unconfirmed means that it has not been seen to succeed.
	Unconfirmed bool `json:"unconfirmed,omitempty"`
}

// resumesCommand is for a node that a command may have left up to date and yet broken. Only a roll with the same criteria
// counts as the one that began with it, and so follows the command to its end or runs a corrected one.
func (r *Rollout) resumesCommand(n *renewal) bool {
	traits := r.Method.Traits()
	corrected := n.Command.Digest != traits.Command && (n.Failure.Gate != "" || !n.seen.healthy)
	return traits.RunsCommand && n.Command.Criteria == r.criteriaDigest() && (n.Command.Unconfirmed || corrected)
}

func (o Options) criteriaDigest() string {
	created, _ := CriterionOf[CreatedBefore](o)
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, o.demands(), o.StaleDaemonSets(), created.Cutoff.Unix())))
}

// commandGate is empty unless this run is waiting for the record's command.
func (n *renewal) commandGate() string {
	if n.Command.Unconfirmed && n.traits.RunsCommand && n.phase == working && n.Step == stepRenew {
		return commandSucceeded
	}
	return ""
}

// commandUnconfirmed repeats how the command failed, where that is known.
func (n *renewal) commandUnconfirmed() gate.Verdict {
	problem := wait.Problem{
		Code: "command_unconfirmed", Object: "The command on node " + n.Name, Cause: "has not been seen to succeed",
		Remedy: "Apply the rollout that began with that node, with its command corrected if it failed.",
	}
	if n.Failure.Gate == commandSucceeded {
		problem.Code, problem.Object, problem.Cause = n.Failure.Code, "", n.Failure.Cause
	}
	return gate.Verdict{Gate: commandSucceeded, Problems: wait.Problems{problem}}
}
