package rollout

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Leftovers names all that rolls have left in the cluster and in AWS. It reads only the cluster.
func (r *Rollout) Leftovers(ctx context.Context, client *kube.Client) (wait.Problems, error) {
	stored, err := Reading(client).Records(ctx)
	if err != nil {
		return nil, err
	}
	records, left := decode(stored, nil)
	for _, record := range records {
		left = append(left, OpenRecord{ID: record.ID, Node: record.name(), Intent: Await, Failure: record.Failure}.Problem())
		if traits := r.methodOf(ctx, record).Traits(); record.Surge && traits.Surges && !traits.SurgesOnDemand {
			left = append(left, wait.Problem{
				Code: "instance_detached", Object: "Instance " + record.Machine + " of node " + record.name(),
				Cause:  "may still run, detached from group " + record.Pool + ", and is billed until it is terminated",
				Remedy: "A rollout by auto_scaling drains and terminates it.",
			})
		}
	}
	nodes, err := client.Nodes(ctx, labels.Everything())
	if err != nil {
		return left, err
	}
	for _, node := range nodes {
		if marks := Marker.On(node); len(marks) > 0 {
			left = append(left, wait.Problem{Code: "node_marked", Object: "Node " + node.Name, Cause: fmt.Sprint("has a roll's marks ", marks)})
		}
	}
	pods, err := drain.ReleasedPods(ctx, client)
	for _, pod := range pods {
		left = append(left, wait.Problem{Code: "pod_released", Object: "Pod " + kube.Key(pod), Cause: "runs outside its ReplicaSet"})
	}
	return left, err
}

// Withdraw undoes what can be undone of Leftovers: it does what a paused run does, and has each record's method take out what it
// put into the cluster. The records stay, since they hold other rolls until their gates pass.
func (r *Rollout) Withdraw(ctx context.Context, withLease kube.Locker) error {
	r.Paused = true
	return withLease(ctx, "removal of a roll", func(ctx context.Context, lease *kube.Lease) error {
		cluster := Holding(ctx, lease)
		if err := r.Run(ctx, cluster, AnyNode); err != nil {
			return err
		}
		stored, err := cluster.Records(ctx)
		if err != nil {
			return err
		}
		records, _ := decode(stored, nil) // Run has refused one that cannot be read
		return wait.Each(ctx, records, func(ctx context.Context, record Record) error { return r.methodOf(ctx, record).Release(ctx, record) })
	})
}
