package resources

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/clients"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/teardown"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// reachEKS finds a cluster in EKS, and makes sure that the provider's connection, if it
// answers within patience, leads to that very cluster. One that does not answer is no error.
func reachEKS(ctx context.Context, provider *clients.Clients, name string, recorded clients.Identity, patience time.Duration) (teardown.Target, clients.Identity, error) {
	target := teardown.Target{Name: name, ControllerTimeout: teardown.DefaultControllerTimeout, Progress: logProgress(ctx)}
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
			Object: "EKS cluster " + name, Cause: "does not exist in " + target.Cloud.Region,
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
		return nil, target.Unreachable
	})
	if errors.Is(err, clients.ErrUnknown) || errors.Is(err, clients.ErrNotConfigured) || ctx.Err() != nil {
		return target, recorded, errors.Join(err, ctx.Err())
	}
	if cluster == nil {
		return target, recorded, nil
	}
	var authority string
	if described.CertificateAuthority != nil {
		authority = aws.ToString(described.CertificateAuthority.Data)
	}
	same, err := cluster.Serves(ctx, aws.ToString(described.Endpoint), authority)
	if err == nil && (!same || recorded.UID != "" && recorded.UID != cluster.Identity.UID) {
		err = leadsElsewhere(identity.ARN, "the provider's Kubernetes connection, to "+cluster.Host()+", leads to another cluster")
	}
	identity.UID, target.Kube = cluster.Identity.UID, cluster.Client
	return target, identity, err
}

func leadsElsewhere(arn, but string) error {
	return fmt.Errorf("%w: %w", clients.ErrOtherCluster, wait.Problem{
		Object: "This resource", Cause: "is about " + arn + ", but " + but, Remedy: "Point the provider at that cluster, or correct cluster_name.",
	})
}

// reachForApply is reachEKS for work that cannot do without the API server.
func (c *connected) reachForApply(ctx context.Context, name string, recorded clients.Identity, diags *diag.Diagnostics) (teardown.Target, clients.Identity) {
	target, identity, err := reachEKS(ctx, c.clients, name, recorded, teardown.Outage)
	if err == nil {
		err = target.Unreachable
	}
	failed(diags, connectionSummary(err), err)
	return target, identity
}

// reachForRefresh reports whether there is a cluster to read. An API server that is away
// is only a warning, since an error would block the AWS half of a destroy.
func (c *connected) reachForRefresh(ctx context.Context, name string, recorded clients.Identity, resp *resource.ReadResponse) (teardown.Target, bool) {
	target, _, err := reachEKS(ctx, c.clients, name, recorded, 0)
	switch {
	case errors.Is(err, clients.ErrGone):
		resp.State.RemoveResource(ctx)
	case errors.Is(err, clients.ErrUnknown), errors.Is(err, clients.ErrOtherCluster): // the plan reports it
	case err != nil:
		failed(&resp.Diagnostics, cannotConnect, err)
	default:
		return target, !warned(&resp.Diagnostics, cannotConnect, target.Unreachable)
	}
	return target, false
}

// reachForPlan reports whether there is a cluster to read, and whether it is the wrong one.
func (c *connected) reachForPlan(ctx context.Context, name string, recorded clients.Identity, diags *diag.Diagnostics) (target teardown.Target, live, wrong bool) {
	target, _, err := reachEKS(ctx, c.clients, name, recorded, 0)
	switch wrong = errors.Is(err, clients.ErrOtherCluster); {
	case wrong:
		warned(diags, "Wrong cluster: apply will fail", err)
	case errors.Is(err, clients.ErrNotConfigured):
		failed(diags, cannotConnect, err)
	case !errors.Is(err, clients.ErrUnknown) && !errors.Is(err, clients.ErrNoCluster) && !errors.Is(err, clients.ErrGone):
		warned(diags, "Planned without the cluster, which must answer by the time of apply", err)
	}
	return target, err == nil && target.Kube != nil, wrong
}

// reachForDestroy reports whether the destroy goes on. For a cluster that is gone there is nothing to do.
func (c *connected) reachForDestroy(ctx context.Context, name string, recorded clients.Identity, diags *diag.Diagnostics) (target teardown.Target, known, goOn bool) {
	target, _, err := reachEKS(ctx, c.clients, name, recorded, teardown.Outage)
	if errors.Is(err, clients.ErrUnknown) || errors.Is(err, clients.ErrGone) {
		return target, false, errors.Is(err, clients.ErrUnknown)
	}
	return target, true, !failed(diags, connectionSummary(err), err)
}
