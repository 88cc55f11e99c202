package rollout

import (
	"cmp"
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Leftovers names all that rolls have left in the cluster and in AWS. It reads only the cluster.
func (r *Rollout) Leftovers(ctx context.Context, client *kube.Client) (wait.Problems, error) {
	records, left, err := loadRecords(ctx, client)
	if err != nil {
		return nil, err
	}
	for _, open := range records {
		left = append(left, RecordStatus{ID: open.ID, Node: open.String(), Intent: Await, Failure: open.Failure}.Problem())
		left = append(left, r.methodOf(ctx, open).Leftovers(open)...)
	}
	nodes, err := client.Nodes(ctx, labels.Everything())
	if err != nil {
		return left, err
	}
	for _, node := range nodes {
		if marks := step.Marker.On(node); len(marks) > 0 {
			left = append(left, wait.Problem{Code: "node_marked", Object: "Node " + node.Name, Cause: fmt.Sprint("has a roll's marks ", marks)})
		}
	}
	pods, err := drain.ReleasedPods(ctx, client)
	for _, pod := range pods {
		left = append(left, wait.Problem{Code: "pod_released", Object: "Pod " + kube.Key(pod), Cause: "runs outside its ReplicaSet"})
	}
	return left, err
}

func loadRecords(ctx context.Context, client *kube.Client) (records []record.Record, unreadable wait.Problems, _ error) {
	stored, err := step.Reading(client).Records().LoadText(ctx)
	records, unreadable = record.Stored(stored).Decode(nil)
	return records, unreadable, err
}

// Withdraw undoes what can be undone of Leftovers: it does what a paused run does, and has each record's method take out what it
// put into the cluster. The records stay, since they hold other rolls until their gates pass.
func (r *Rollout) Withdraw(ctx context.Context, withLease kube.Locker) error {
	r.Paused = true
	return withLease(ctx, "removal of a roll", func(ctx context.Context, lease *kube.Lease) error {
		if err := r.Run(ctx, step.Holding(ctx, lease), AnyNode); err != nil {
			return err
		}
		records, _, err := loadRecords(ctx, lease.Client) // Run has refused one that cannot be read
		if err != nil {
			return err
		}
		return wait.Each(ctx, records, func(ctx context.Context, open record.Record) error { return r.letGo(ctx, lease.Client, open) })
	})
}

// letGo also lifts the marks that keep an autoscaler from a record's nodes, since no run may ever follow.
func (r *Rollout) letGo(ctx context.Context, client *kube.Client, open record.Record) error {
	method := r.methodOf(ctx, open)
	marks := method.Procedure().Marks.Open
	for _, node := range []kube.NodeRef{open.NodeRef, open.Replacement.NodeRef} {
		if node.Name == "" || len(marks) == 0 {
			continue
		}
		if err := step.Marker.Clear(ctx, client, node, marks...); err != nil {
			return err
		}
	}
	return method.CleanUp(ctx, open)
}

// LeftUnhealthy names the nodes of open records on which a DaemonSet's pod is not Ready, for a plan that may have no rollout.
func LeftUnhealthy(ctx context.Context, client *kube.Client, key types.NamespacedName) (wait.Problems, error) {
	records, _, err := loadRecords(ctx, client) // a rollout's plan reports those that cannot be read
	if err != nil {
		return nil, err
	}
	cluster := step.Reading(client)
	return wait.Gather(ctx, records, func(ctx context.Context, open record.Record) (wait.Problems, error) {
		ref := cmp.Or(open.Replacement.NodeRef, open.NodeRef)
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
			problems[i].Cause += ". A roll left it so, under record " + open.ID
			problems[i].Remedy = "With the DaemonSet fixed, apply a kubecycle_node_rollout that lists it in daemonsets and is not paused."
		}
		return problems, err
	})
}
