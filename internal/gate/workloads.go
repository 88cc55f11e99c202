package gate

import (
	"context"
	"fmt"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// workloadsRecovered asks no more of an evicted workload than it had before, or than it wants now.
func workloadsRecovered() Gate {
	check := func(ctx context.Context, cluster Cluster, subject Subject) (wait.Problems, error) {
		return wait.Gather(ctx, subject.Workloads, func(ctx context.Context, w drain.Workload) (wait.Problems, error) {
			status, err := cluster.WorkloadStatus(ctx, w)
			want := min(w.Ready, status.Desired)
			if err != nil || status.Ready >= want {
				return nil, err
			}
			cause := fmt.Sprintf("has %d of the %d Ready pods that it had before the drain%s", status.Ready, want, status.Trouble())
			return wait.Problems{{
				Code: "workload_not_recovered", Object: w.String(), Cause: cause,
				Remedy: "Fix the workload or its new node, or raise " + subject.Limit + ", then run again to continue.",
			}}, nil
		})
	}
	return Gate{Name: "workloads_recovered", At: AfterMove, Always: true, New: func(string) Check { return check }}
}
