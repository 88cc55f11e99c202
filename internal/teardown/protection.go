package teardown

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/sweep"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// clusterProtections finds what would keep Terraform from deleting the whole cluster once it is emptied. Nodes are its instances.
func (t Target) clusterProtections(ctx context.Context, nodes []string) (wait.Problems, error) {
	cluster, err := t.Cloud.Cluster(ctx, t.Name)
	if err != nil {
		return nil, err
	}
	groups, err := t.Cloud.Groups(ctx)
	problems := groupProtections(slices.DeleteFunc(groups, func(group cloud.Group) bool {
		isNode := func(instance cloud.Instance) bool { return slices.Contains(nodes, instance.ID) }
		return group.Cluster != t.Name && !slices.ContainsFunc(group.Instances, isNode)
	}))
	if cluster != nil && aws.ToBool(cluster.DeletionProtection) {
		problems = append(problems, protected("EKS cluster "+t.Name))
	}
	return problems, err
}

func groupProtections(groups []cloud.Group) wait.Problems {
	var problems wait.Problems
	for _, group := range groups {
		if group.Undeletable {
			problems = append(problems, protected("Auto Scaling group "+group.Name))
		}
	}
	return problems
}

func protected(object string) wait.Problem {
	return wait.Problem{
		Code: "deletion_protection", Object: object, Cause: "has deletion protection, so AWS would refuse to delete it once it had been emptied",
		Remedy: "If it is meant to go, turn the protection off in an apply of its own, then run again.",
	}
}

// protectedInstances finds those that the teardown would have to terminate, and that EC2 would not let go.
func (t Target) protectedInstances(ctx context.Context, found sweep.Findings) (wait.Problems, error) {
	doomed := found.Where(func(f sweep.Finding) bool { return f.Kind == sweep.Instance && f.Verdict == sweep.Delete })
	return wait.Gather(ctx, doomed, func(ctx context.Context, f sweep.Finding) (wait.Problems, error) {
		protection, err := t.Cloud.Protection(ctx, f.ID)
		if protection == "" {
			return nil, err
		}
		return wait.Problems{{
			Code: "termination_protection", Object: "Instance " + f.ID, Cause: "has " + protection + " protection",
			Remedy: "Remove the protection, then run again.",
		}}, nil
	})
}
