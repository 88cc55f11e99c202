package rollout

import (
	"crypto/sha256"
	"fmt"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// commandSucceeded is the gate that the engine makes for a method that RunsCommand.
const commandSucceeded = "command_succeeded"

func (o Options) criteriaDigest() string {
	created, _ := CriterionOf[CreatedBefore](o)
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, o.demands(), o.StaleDaemonSets(), created.Cutoff.Unix())))
}

// commandGate is empty unless this run is waiting for the record's command.
func (n *renewal) commandGate() string {
	if n.CommandFor != "" && n.traits.RunsCommand && n.phase == working && n.Step == stepRenew {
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
