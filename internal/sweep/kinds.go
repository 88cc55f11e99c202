package sweep

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
)

// kinds is the table of all that a sweep knows, in the order of deletion. A new kind is a file and a line here.
func kinds() []kind {
	return []kind{
		interfaces(),
		instances(),
		instanceProfiles(),
		launchTemplates(),
		volumes(),
		vpcLinks(),
		loadBalancers(),
		classicLoadBalancers(),
		targetGroups(),
		rules(),
		securityGroups(),
	}
}

// Kind is the type of a resource, in the words of AWS.
type Kind string

type kind struct {
	name Kind
	// parts are those of a scope for which the kind is scanned; zero means always.
	parts Part
	scan  func(*scanner, context.Context) error
	// label follows the kind's name in a message. Without it, that is the resource's name or else its id.
	label func(Resource) string
	// judge gives the verdict and its evidence, or the zero Finding for what needs no word.
	judge func(*classifier, Resource) Finding
	// dependencies names what must go before a finding that is the cluster's.
	dependencies func(*classifier, Finding) []string

	// verb says what delete does, where that is not "delete".
	verb string
	// delete is nil for a kind that is only ever reported, and dryRun for one that AWS cannot rehearse.
	delete, dryRun change
	// gone are the error codes that say that there is nothing left to delete.
	gone []string
}

type change func(ctx context.Context, client *cloud.Client, f Finding) error

// ec2Change is a change through EC2, whose calls all take DryRun.
type ec2Change func(ctx context.Context, client *cloud.Client, f Finding, dryRun *bool) error

func (c ec2Change) withDryRun(dryRun bool) change {
	return func(ctx context.Context, client *cloud.Client, f Finding) error {
		return c(ctx, client, f, aws.Bool(dryRun))
	}
}

// kindOf gives a kind with nothing but its name for one that is not in the table, which therefore cannot be deleted.
func kindOf(name Kind) kind {
	table := kinds()
	if i := slices.IndexFunc(table, func(k kind) bool { return k.name == name }); i >= 0 {
		return table[i]
	}
	return kind{name: name}
}
