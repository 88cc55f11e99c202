package tf

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/clients"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/teardown"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// ReachEKS finds a cluster in EKS, and makes sure that the provider's connection, if it
// answers within patience, leads to that very cluster. One that is out of reach is no error.
func ReachEKS(
	ctx context.Context, provider *clients.Clients, name string, recorded clients.Identity, patience time.Duration,
) (teardown.Target, clients.Identity, error) {
	target := teardown.Target{
		Name: name, ControllerTimeout: teardown.DefaultControllerTimeout, AcceptFailures: provider.AcceptFailures, Progress: LogProgress(ctx),
		AllowAWSOnly: slices.Contains(provider.AllowAWSOnlyTeardown, name),
	}
	var err error
	if target.Cloud, err = provider.Cloud(ctx); err != nil {
		return target, recorded, err
	}
	described, err := target.Cloud.Cluster(ctx, name)
	switch {
	case err != nil:
		return target, recorded, err
	case described == nil && recorded.ARN != "":
		return target, recorded, provider.Vanished(ctx, recorded, name)
	case described == nil:
		return target, recorded, fmt.Errorf("%w: %w", clients.ErrNoCluster, wait.Problem{
			Code: "cluster_not_found", Object: "EKS cluster " + name, Cause: "does not exist in " + target.Cloud.Region,
			Remedy: "Check cluster_name, the region and the account. If this configuration creates the cluster, add it to depends_on.",
		})
	}
	identity := clients.EKSIdentity(described)
	switch {
	case recorded.ARN != "" && recorded.ARN != identity.ARN:
		return target, recorded, leadsElsewhere(recorded.ARN, "the provider's AWS settings lead to "+identity.ARN)
	case recorded.ARN != "" && recorded.CreatedAt != identity.CreatedAt:
		return target, recorded, provider.Vanished(ctx, recorded, name)
	case provider.EKSCluster != "" && provider.EKSCluster != name:
		return target, recorded, leadsElsewhere(identity.ARN, "the provider's eks.cluster_name is "+provider.EKSCluster)
	}
	if described.ResourcesVpcConfig != nil {
		target.VPC = aws.ToString(described.ResourcesVpcConfig.VpcId)
	}

	var cluster *clients.Cluster
	err = wait.Until(ctx, max(patience, time.Nanosecond), func(ctx context.Context) (wait.Problems, error) {
		cluster, target.Unreachable = provider.Connect(ctx)
		return kube.WhileOutOfReach(target.Unreachable)
	})
	switch {
	case ctx.Err() != nil:
		return target, recorded, errors.Join(err, ctx.Err())
	case clients.OutOfReach(target.Unreachable):
		return target, recorded, nil
	case cluster == nil:
		return target, recorded, target.Unreachable
	}
	var authority string
	if described.CertificateAuthority != nil {
		authority = aws.ToString(described.CertificateAuthority.Data)
	}
	same, err := cluster.Serves(ctx, aws.ToString(described.Endpoint), authority)
	if err == nil && (!same || recorded.UID != "" && recorded.UID != cluster.Identity.UID) {
		err = leadsElsewhere(identity.ARN, "the provider's Kubernetes connection, to "+cluster.Host()+", leads to another cluster")
	}
	identity.UID, target.Kube, target.Expiring = cluster.Identity.UID, cluster.Client, cluster.Expiring
	target.WithLease, target.Signals = cluster.Locker(target.Progress), provider.Signals(cluster)
	return target, identity, err
}

func leadsElsewhere(arn, but string) error {
	return fmt.Errorf("%w: %w", clients.ErrOtherCluster, wait.Problem{
		Code: "wrong_cluster", Object: "This resource", Cause: "is about " + arn + ", but " + but,
		Remedy: "Point the provider at that cluster, or correct cluster_name.",
	})
}
