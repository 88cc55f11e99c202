package vpccni

import (
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// AddonName is the VPC CNI's name among EKS add-ons.
const AddonName = "vpc-cni"

// Addon is the VPC CNI's add-on in one EKS cluster.
type Addon struct {
	Cloud   *cloud.Client
	Cluster string
}

// AddonSettings are what it takes to create the add-on again as it was.
type AddonSettings struct {
	Version       *string           `json:"version,omitempty"`
	Role          *string           `json:"role,omitempty"`
	Configuration *string           `json:"configuration,omitempty"`
	Tags          map[string]string `json:"tags,omitempty"`
	Identities    []PodIdentity     `json:"podIdentities,omitempty"`
}

// PodIdentity is an association that the add-on owns.
type PodIdentity struct {
	ID             string  `json:"id"`
	Role           *string `json:"role"`
	ServiceAccount *string `json:"serviceAccount"`
}

func (a Addon) String() string { return "EKS add-on " + AddonName + " of cluster " + a.Cluster }

func (a Addon) describe(ctx context.Context) (*ekstypes.Addon, error) {
	out, err := a.Cloud.EKS.DescribeAddon(ctx, &eks.DescribeAddonInput{ClusterName: &a.Cluster, AddonName: aws.String(AddonName)})
	if wait.HasAWSCode(err, "ResourceNotFoundException") {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("describe %s: %w", a, err)
	}
	return out.Addon, nil
}

// Settings returns nil when there is no add-on, which says nothing about the DaemonSet.
func (a Addon) Settings(ctx context.Context) (*AddonSettings, error) {
	found, err := a.describe(ctx)
	if found == nil {
		return nil, err
	}
	identities, err := wait.Collect(ctx, found.PodIdentityAssociations, func(ctx context.Context, arn string) ([]PodIdentity, error) {
		return a.identity(ctx, path.Base(arn))
	})
	if err != nil {
		return nil, err
	}
	return &AddonSettings{
		Version: found.AddonVersion, Role: found.ServiceAccountRoleArn, Configuration: found.ConfigurationValues, Tags: found.Tags, Identities: identities,
	}, nil
}

// identity returns none for an association that is gone.
func (a Addon) identity(ctx context.Context, id string) ([]PodIdentity, error) {
	out, err := a.Cloud.EKS.DescribePodIdentityAssociation(ctx, &eks.DescribePodIdentityAssociationInput{ClusterName: &a.Cluster, AssociationId: &id})
	if wait.HasAWSCode(err, "ResourceNotFoundException") {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("describe the Pod Identity association %s of %s: %w", id, a, err)
	}
	return []PodIdentity{{ID: id, Role: out.Association.RoleArn, ServiceAccount: out.Association.ServiceAccount}}, nil
}

// lostIdentities returns those that went with the add-on. EKS refuses a second one for the same service account.
func (a Addon) lostIdentities(ctx context.Context, identities []PodIdentity) ([]ekstypes.AddonPodIdentityAssociations, error) {
	return wait.Collect(ctx, identities, func(ctx context.Context, identity PodIdentity) ([]ekstypes.AddonPodIdentityAssociations, error) {
		if left, err := a.identity(ctx, identity.ID); err != nil || len(left) > 0 {
			return nil, err
		}
		return []ekstypes.AddonPodIdentityAssociations{{RoleArn: identity.Role, ServiceAccount: identity.ServiceAccount}}, nil
	})
}

// Remove ends EKS's management of the CNI and waits for that. It preserves the objects,
// since EKS would take the CRDs along, and with them every ENIConfig.
func (a Addon) Remove(ctx context.Context) error {
	asked := false
	return wait.Until(ctx, 0, func(ctx context.Context) (wait.Problems, error) {
		found, err := a.describe(ctx)
		switch {
		case found == nil:
			return nil, err
		case found.Status == ekstypes.AddonStatusDeleting:
			asked = true
		case found.Status == ekstypes.AddonStatusDeleteFailed && asked:
			return nil, wait.Problem{
				Code: "addon_delete_failed", Object: a.String(), Cause: "is DELETE_FAILED: " + issuesOf(found),
				Remedy: "Fix that, then run again.",
			}
		default:
			_, err = a.Cloud.EKS.DeleteAddon(ctx, &eks.DeleteAddonInput{ClusterName: &a.Cluster, AddonName: aws.String(AddonName), Preserve: true})
			if asked = err == nil; !asked && !wait.HasAWSCode(err, "ResourceNotFoundException", "ResourceInUseException") {
				return nil, fmt.Errorf("delete %s: %w", a, err)
			}
		}
		return wait.Problems{{
			Code: "addon_not_deleted", Object: a.String(), Cause: "is still " + string(found.Status),
			Remedy: "Raise the timeout, then run again.",
		}}, nil
	})
}

func issuesOf(addon *ekstypes.Addon) string {
	if addon.Health == nil || len(addon.Health.Issues) == 0 {
		return "EKS gives no reason"
	}
	var issues []string
	for _, issue := range addon.Health.Issues {
		issues = append(issues, string(issue.Code)+": "+aws.ToString(issue.Message))
	}
	return strings.Join(issues, "; ")
}

// Restore creates the add-on over the objects that Remove preserved, unless someone else has, and waits until it is active.
// One that failed in an earlier run is created anew.
func (a Addon) Restore(ctx context.Context, settings AddonSettings) error {
	created := false
	return wait.Until(ctx, 0, func(ctx context.Context) (wait.Problems, error) {
		found, err := a.describe(ctx)
		switch {
		case err != nil:
			return nil, err
		case found == nil:
			found, err = a.create(ctx, settings)
			created = created || err == nil
		case found.Status == ekstypes.AddonStatusActive:
			return nil, nil
		case found.Status == ekstypes.AddonStatusCreateFailed && !created:
			err = a.Remove(ctx)
		case strings.HasSuffix(string(found.Status), "_FAILED"):
			return nil, wait.Problem{
				Code: "addon_failed", Object: a.String(), Cause: "is " + string(found.Status) + ": " + issuesOf(found),
				Remedy: "Fix that, then apply again. Its DaemonSet runs meanwhile.",
			}
		}
		if err != nil {
			return nil, err
		}
		return wait.Problems{{
			Code: "addon_not_active", Object: a.String(), Cause: "is still " + string(found.Status) + ": " + issuesOf(found),
			Remedy: "Check its pods, or raise the timeout, then apply again.",
		}}, nil
	})
}

func (a Addon) create(ctx context.Context, settings AddonSettings) (*ekstypes.Addon, error) {
	identities, err := a.lostIdentities(ctx, settings.Identities)
	if err != nil {
		return nil, err
	}
	out, err := a.Cloud.EKS.CreateAddon(ctx, &eks.CreateAddonInput{
		ClusterName: &a.Cluster, AddonName: aws.String(AddonName), PodIdentityAssociations: identities,
		AddonVersion: settings.Version, ServiceAccountRoleArn: settings.Role, ConfigurationValues: settings.Configuration, Tags: settings.Tags,
	})
	if err != nil {
		return nil, fmt.Errorf("create %s again: %w", a, err)
	}
	return out.Addon, nil
}
