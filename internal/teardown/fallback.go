package teardown

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/sweep"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// withFallback runs inside, or else the AWS-only cleanup when the API server is away or goes
// away: Terraform may remove the provider's own access before it gets to the guard.
func (t *Target) withFallback(ctx context.Context, inside, awsOnly func(context.Context) error) error {
	if t.Kube != nil {
		watched, stop := context.WithCancel(ctx)
		var probe sync.WaitGroup
		probe.Go(func() { t.awaitLoss(watched); stop() })
		err := inside(watched)
		stop()
		probe.Wait()
		if err == nil || ctx.Err() != nil {
			return err
		}
		_ = wait.Until(ctx, Outage, func(ctx context.Context) (wait.Problems, error) {
			_, t.Unreachable = t.Kube.ClusterUID(ctx)
			return kube.WhileOutOfReach(t.Unreachable)
		})
		if !kube.OutOfReach(t.Unreachable) {
			return err
		}
		t.Kube = nil
	}
	if err := t.requireAWSOnly(ctx); err != nil {
		return err
	}
	return awsOnly(ctx)
}

// requireAWSOnly refuses to do without the API server of a cluster that lives: a mistyped address or a rejected token looks
// the same as a cluster that is beyond help.
func (t Target) requireAWSOnly(ctx context.Context) error {
	if t.AllowAWSOnly {
		return nil
	}
	cluster, err := t.Cloud.Cluster(ctx, t.Name)
	if err != nil || !cloud.Lives(cluster) {
		return err
	}
	why := wait.Explain(t.Unreachable)[0]
	return wait.Problem{
		Code: "api_server_out_of_reach", Object: "EKS cluster " + t.Name,
		Cause:  "is " + string(cluster.Status) + ", but its API server is out of reach: " + why.Cause,
		Remedy: why.Remedy + "\n" + HowToAllowAWSOnly(t.Name),
	}
}

// HowToAllowAWSOnly ends a remedy.
func HowToAllowAWSOnly(cluster string) string {
	return fmt.Sprintf("If it will never answer again, set allow_aws_only_teardown = [%[1]q] in the provider block or "+
		"KUBECYCLE_ALLOW_AWS_ONLY_TEARDOWN=%[1]s. Its instances and load balancers are then deleted with no drain.", cluster)
}

// awaitLoss returns once the API server has been away for ControllerTimeout, or ctx ends. Work under the Lease
// would otherwise wait for it until the destroy times out.
func (t Target) awaitLoss(ctx context.Context) {
	for answered := time.Now(); time.Since(answered) < max(t.ControllerTimeout, 2*Outage) && wait.Sleep(ctx, Outage/2) == nil; {
		probing, cancel := context.WithTimeout(ctx, Outage)
		if _, err := t.Kube.ClusterUID(probing); err == nil {
			answered = time.Now()
		}
		cancel()
	}
}

// skipping says what is not done for want of the API server.
func (t Target) skipping(what string) wait.Problem {
	return wait.Problem{
		Code: "aws_only_cleanup", Object: "Only AWS is cleaned up, which skips " + what + ".",
		Cause:  "The API server is out of reach: " + wait.Explain(t.Unreachable)[0].Cause,
		Remedy: "Make the guard depend on whatever gives the provider its access and its route, so that it is destroyed before them.",
	}
}

// sweepWithoutCluster is the AWS-only cleanup. Controllers may still run and replace what it deletes, so what
// is left in the end is named and does not hold up the destroy that will stop them.
func (t Target) sweepWithoutCluster(ctx context.Context, scope sweep.Scope) (wait.Problems, error) {
	left, err := t.sweepAWhile(ctx, scope)
	var notes wait.Problems
	for _, finding := range left {
		notes = append(notes, wait.Problem{
			Code: "left_in_aws", Object: "The cluster's " + finding.String(), Cause: "is still there",
			Remedy: "A kubecycle_network_sweep deletes it once the cluster is gone.",
		})
	}
	return notes, err
}
