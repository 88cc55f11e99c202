package sweep

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// pageSize is what one call to EC2 returns at most.
const pageSize = 1000

type scanner struct {
	client *cloud.Client
	Scope
	Inventory
	account string
	scanned sets.Set[Kind]
}

func scan(ctx context.Context, client *cloud.Client, scope Scope) (Inventory, error) {
	s := &scanner{client: client, Scope: scope, Inventory: Inventory{Region: client.Region}, scanned: sets.New[Kind]()}
	if err := s.identity(ctx); err != nil {
		return Inventory{}, err
	}
	var missing wait.Problems
	for _, k := range kinds() {
		if k.parts != 0 && (k.parts&scope.Parts == 0 || scope.OrphansOnly) {
			continue
		}
		// A denial does not end the scan, so that one edit of the policy is enough.
		if _, err := s.all(ctx, k.name); wait.LacksAWSPermission(err) {
			missing = append(missing, wait.MissingAction(err))
		} else if err != nil {
			return Inventory{}, err
		}
	}
	return s.Inventory, slices.Compact(missing).Err()
}

// all returns the resources of a kind, which it scans unless that is done.
func (s *scanner) all(ctx context.Context, name Kind) ([]Resource, error) {
	if !s.scanned.Has(name) {
		s.scanned.Insert(name)
		if err := kindOf(name).scan(s, ctx); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(slices.Clone(s.Resources), func(r Resource) bool { return r.Kind != name }), nil
}

func (s *scanner) add(found ...Resource) { s.Resources = append(s.Resources, found...) }

// autoMode manages instances and interfaces that go with their cluster.
const (
	autoMode   = "EKS Auto Mode"
	anyService = "an AWS service"
)

// managerOf also names another account, whose resources the owner of a shared VPC sees.
func (s *scanner) managerOf(owner *string, operator *ec2types.OperatorResponse, requesterManaged *bool) string {
	operated := operator != nil && aws.ToBool(operator.Managed)
	switch {
	case operated && aws.ToString(operator.Principal) == "eks.amazonaws.com":
		return autoMode
	case operated, aws.ToBool(requesterManaged):
		return anyService
	case owner != nil && *owner != s.account:
		return "account " + *owner
	}
	return ""
}

func (s *scanner) identity(ctx context.Context) error {
	for _, name := range s.ExtraNames {
		other, err := s.client.Cluster(ctx, name)
		if err != nil {
			return err
		}
		if other != nil && name != s.Cluster {
			return wait.Problem{
				Code: "extra_cluster_exists", Object: "The extra cluster name " + name, Cause: "is that of an EKS cluster that exists",
				Remedy: "Take it out of extra_cluster_names.",
			}
		}
	}
	if s.Parts&ClusterGroup != 0 && !s.OrphansOnly {
		cluster, err := s.client.Cluster(ctx, s.Cluster)
		if err != nil {
			return err
		}
		s.ClusterExists = cluster != nil
	}
	var err error
	s.account, err = s.client.Account(ctx)
	return err
}

// addTagged keeps the VPC's load balancers and target groups that still exist.
func (s *scanner) addTagged(ctx context.Context, found []Resource, read func(context.Context, []string) (cloud.TagSets, error)) error {
	found = slices.DeleteFunc(found, func(r Resource) bool { return r.VPC != s.VPC })
	ids := make([]string, len(found))
	for i, r := range found {
		ids[i] = r.ID
	}
	tags, err := read(ctx, ids)
	for _, r := range found {
		if r.Tags = tags[r.ID]; r.Tags != nil {
			s.add(r)
		}
	}
	return err
}
