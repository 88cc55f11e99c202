package rollout

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Intent is what a run will do about an open record.
type Intent string

// The intents.
const (
	// Finish means that the node counts as one of the run's own.
	Finish Intent = "finish"
	// Await means that the run only waits for the record's gates.
	Await Intent = "await"
	// Accept means that accept_failure closes it.
	Accept Intent = "accept"
	// Leave is for a detached instance whose gates pass, and that is not out of date by the run's criteria.
	Leave Intent = "leave"
)

// OpenRecord is a record as a plan shows it. Node and Replacement fall back on a machine's id.
type OpenRecord struct {
	ID, Node, Replacement string
	Intent                Intent
	// Repair means that the replacement is itself renewed first, unless it passes after all.
	Repair bool
	// Failure is why a run stopped there, and Problems what is wrong with the node that serves now.
	Failure  Failure
	Problems wait.Problems
}

// Blocks reports a record that is not known to pass its gates, and that the run has no repair for.
func (o OpenRecord) Blocks() bool {
	return (o.Intent == Await || o.Intent == Finish) && !o.Repair && (len(o.Problems) > 0 || o.Failure.Gate != "")
}

// Problem says in words what is to become of the record.
func (o OpenRecord) Problem() wait.Problem {
	problem := wait.Problem{Code: "record_open", Object: "Record " + o.ID + " of node " + o.Node}
	switch {
	case len(o.Problems) > 0:
		problem.Cause = "does not pass its gates: " + sentence(o.Problems[0])
	case o.Failure != Failure{}:
		problem.Cause = "stopped: " + o.Failure.Cause
	default:
		problem.Cause = "did not finish"
	}
	problem.Remedy = "No other node is taken until its gates pass. " + acceptRemedy([]string{o.ID})
	switch {
	case o.Intent == Accept:
		problem.Code, problem.Remedy = "record_accepted", "accept_failure closes it, whatever its gates say."
	case o.Intent == Leave:
		problem.Code = "record_abandoned"
		problem.Cause = "holds an instance that was detached from its group and still runs, but is not out of date here"
		problem.Remedy = "Apply the rollout that began with it. If there is none any more, a rollout by auto_scaling can drain and terminate it. " +
			acceptRemedy([]string{o.ID})
	case o.Repair:
		problem.Cause += ". Its replacement " + o.Replacement + " is out of date now, and is renewed first"
	}
	return problem
}

func sentence(problem wait.Problem) string {
	line, _, _ := strings.Cut(strings.TrimSpace(problem.Object+" "+problem.Cause), "\n")
	return strings.TrimSuffix(line, ".")
}

// LeftUnhealthy names the nodes of open records on which a DaemonSet's pod is not Ready, for a plan that may have no rollout.
func LeftUnhealthy(ctx context.Context, cluster Cluster, key types.NamespacedName) (wait.Problems, error) {
	stored, err := cluster.Records(ctx)
	if err != nil {
		return nil, err
	}
	records, _ := decode(stored, nil) // a rollout's plan reports those that cannot be read
	return wait.Gather(ctx, records, func(ctx context.Context, record Record) (wait.Problems, error) {
		ref := record.Replacement.NodeRef
		if ref == (kube.NodeRef{}) {
			ref = record.NodeRef
		}
		if ref.Name == "" {
			return nil, nil
		}
		node, err := cluster.Node(ctx, ref)
		if node == nil {
			return nil, err
		}
		problems, err := cluster.DaemonSetProblems(ctx, key, node)
		for i := range problems {
			if drain.Cordon.IsOn(node) {
				problems[i].Cause += ". The node stays cordoned"
			}
			problems[i].Cause += ". A roll left it so, under record " + record.ID
			problems[i].Remedy = "With the DaemonSet fixed, apply a kubecycle_node_rollout that lists it in daemonsets and is not paused."
		}
		return problems, err
	})
}
