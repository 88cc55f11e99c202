package clients

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

var (
	// ErrGone means that EKS shows the recorded cluster to be deleted, or deleted and made anew.
	ErrGone = errors.New("the cluster is gone")
	// ErrOtherCluster means that the provider now points somewhere else.
	ErrOtherCluster = errors.New("another cluster")
)

// Identity is which cluster a resource is about. ARN and CreatedAt are set for EKS only.
type Identity struct {
	UID       string
	ARN       string
	CreatedAt string
}

func (i Identity) String() string {
	if i.ARN != "" {
		return i.ARN
	}
	return "the cluster with kube-system UID " + i.UID
}

// Reconnect is Connect for a resource that has recorded its cluster.
func (c *Clients) Reconnect(ctx context.Context, recorded Identity) (*Cluster, error) {
	cluster, err := c.Connect(ctx)
	if errors.Is(err, ErrNoCluster) && recorded.ARN != "" {
		return nil, c.Vanished(ctx, recorded, c.EKSCluster)
	}
	switch {
	case err != nil:
		return nil, err
	case recorded.ARN != "" && recorded.ARN == cluster.Identity.ARN && recorded.CreatedAt != cluster.Identity.CreatedAt:
		return nil, gone(recorded)
	case recorded.UID != "" && recorded.UID != cluster.Identity.UID:
		return nil, mismatch(recorded, cluster.Identity.String())
	}
	return cluster, nil
}

// Vanished judges EKS's word that it has no cluster of this name. That means ErrGone only
// when it was asked in the recorded cluster's own account and region, else ErrOtherCluster.
func (c *Clients) Vanished(ctx context.Context, recorded Identity, name string) error {
	client, err := c.Cloud(ctx)
	if err != nil {
		return err
	}
	account, err := client.Account(ctx)
	if err != nil {
		return err
	}
	was, err := arn.Parse(recorded.ARN)
	if err != nil || was.Region != client.Region || was.AccountID != account || was.Resource != "cluster/"+name {
		return mismatch(recorded, fmt.Sprintf("EKS cluster %s in %s of account %s, which does not exist", name, client.Region, account))
	}
	return gone(recorded)
}

func gone(recorded Identity) error {
	return fmt.Errorf("%w: %w", ErrGone, wait.Problem{
		Code:   "cluster_gone",
		Object: "EKS cluster " + recorded.ARN, Cause: "was deleted after this resource recorded it", Remedy: "Plan again.",
	})
}

func mismatch(recorded Identity, found string) error {
	return fmt.Errorf("%w: %w", ErrOtherCluster, wait.Problem{
		Code:   "other_cluster",
		Object: "This resource", Cause: fmt.Sprintf("belongs to %s, but the provider points at %s", recorded, found),
		Remedy: "Point the provider at the first cluster again. To move the resource on purpose, apply with -replace, which touches nothing in the first.",
	})
}

// EKSIdentity is the part of a cluster's identity that EKS knows.
func EKSIdentity(cluster *ekstypes.Cluster) Identity {
	return Identity{ARN: aws.ToString(cluster.Arn), CreatedAt: aws.ToTime(cluster.CreatedAt).UTC().Format(time.RFC3339Nano)}
}
