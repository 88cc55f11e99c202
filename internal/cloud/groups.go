package cloud

import (
	"context"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
)

// Group is an Auto Scaling group.
type Group struct {
	Name      string
	Created   time.Time
	Desired   int
	Min, Max  int
	Zones     []string
	Instances []Instance
	// Templates are what it launches from: the base one, and then those of Overrides.
	Templates []Template
	Overrides []Override
	// Balanced means that it registers its instances with a load balancer, and WarmPool that it has one.
	Balanced, WarmPool bool
	// MixesSpot means that it launches both On-Demand and Spot Instances.
	MixesSpot bool
	// Undeletable means that its deletion protection is prevent-all-deletion.
	Undeletable bool
	// Suspended lists its suspended processes.
	Suspended []string
	// NodeGroup and Cluster are set behind a managed node group.
	NodeGroup, Cluster string
	// TargetSets are the target groups and classic load balancers that the group itself registers instances with.
	TargetSets []string
	Tags       map[string]string
}

// IsNamed accepts the group's own name, or its managed node group's.
func (g Group) IsNamed(name string) bool {
	return name != "" && (name == g.Name || name == g.NodeGroup)
}

// Override is an entry of a mixed instances policy.
type Override struct {
	// InstanceType is empty for one that selects types by their attributes.
	InstanceType string
	// Template is a place in Templates. Image, unless it is empty, takes the place of that template's.
	Template int
	Image    string
}

// OverridesFor returns the ways in which the group may launch an instance of this type, or of any when it is empty.
// AWS does not say which of several selections by attributes a type falls under.
func (g Group) OverridesFor(instanceType string) (found []Override) {
	for _, override := range g.Overrides {
		if override.InstanceType == instanceType && instanceType != "" {
			return []Override{override}
		}
		if override.InstanceType == "" || instanceType == "" {
			found = append(found, override)
		}
	}
	if len(found) == 0 && len(g.Templates) > 0 {
		return []Override{{}}
	}
	return found
}

// Weighted reports a group whose sizes count capacity units, and not instances.
func (g Group) Weighted() bool {
	return slices.ContainsFunc(g.Instances, func(instance Instance) bool { return instance.Weight > 0 })
}

// Instance is a member of a group, or of its warm pool.
type Instance struct {
	ID, Zone, Type string
	// Weight is zero in a group with no weights.
	Weight   int
	State    asgtypes.LifecycleState
	Template Template
	// ScaleInProtected keeps the group from choosing it, and not from terminating it on request.
	ScaleInProtected bool
}

// Serves reports whether the instance is, or is about to be, part of the group's capacity.
func (i Instance) Serves() bool {
	return i.State == asgtypes.LifecycleStateInService || strings.HasPrefix(string(i.State), "Pending")
}

// Detaching reports an instance that the group has let go, but may still list.
func (i Instance) Detaching() bool { return strings.HasPrefix(string(i.State), "Detach") }

// Terminating reports an instance that the group is terminating.
func (i Instance) Terminating() bool { return strings.HasPrefix(string(i.State), "Terminat") }

// InstanceID returns the EC2 instance in a node's provider id, or "" when it names none.
func InstanceID(providerID string) string {
	if id := path.Base(providerID); strings.HasPrefix(providerID, "aws://") && strings.HasPrefix(id, "i-") {
		return id
	}
	return ""
}

// Groups returns those of the named groups that exist, or all of the region's.
func (c *Client) Groups(ctx context.Context, names ...string) ([]Group, error) {
	var groups []Group
	pages := autoscaling.NewDescribeAutoScalingGroupsPaginator(c.AutoScaling,
		&autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: names, MaxRecords: aws.Int32(100)})
	err := EachPage(ctx, "Auto Scaling groups", pages, func(page *autoscaling.DescribeAutoScalingGroupsOutput) {
		for _, group := range page.AutoScalingGroups {
			groups = append(groups, groupFrom(group))
		}
	})
	if err != nil {
		return nil, err
	}
	return groups, nil
}

func groupFrom(from asgtypes.AutoScalingGroup) Group {
	group := Group{
		Name: aws.ToString(from.AutoScalingGroupName), Desired: int(aws.ToInt32(from.DesiredCapacity)),
		Created: aws.ToTime(from.CreatedTime), TargetSets: slices.Concat(from.TargetGroupARNs, from.LoadBalancerNames),
		Min: int(aws.ToInt32(from.MinSize)), Max: int(aws.ToInt32(from.MaxSize)), Zones: from.AvailabilityZones, Tags: map[string]string{},
		Balanced: len(from.TargetGroupARNs)+len(from.LoadBalancerNames)+len(from.TrafficSources) > 0,
		WarmPool: from.WarmPoolConfiguration != nil, Undeletable: from.DeletionProtection == asgtypes.DeletionProtectionPreventAllDeletion,
	}
	if policy := from.MixedInstancesPolicy; policy != nil && policy.LaunchTemplate != nil {
		group.MixesSpot = mixesSpot(policy.InstancesDistribution)
		group.Templates = []Template{templateFrom(policy.LaunchTemplate.LaunchTemplateSpecification, nil)}
		for _, override := range policy.LaunchTemplate.Overrides {
			own := Override{InstanceType: aws.ToString(override.InstanceType), Image: aws.ToString(override.ImageId)}
			if override.LaunchTemplateSpecification != nil {
				own.Template = len(group.Templates)
				group.Templates = append(group.Templates, templateFrom(override.LaunchTemplateSpecification, nil))
			}
			group.Overrides = append(group.Overrides, own)
		}
	} else {
		group.Templates = []Template{templateFrom(from.LaunchTemplate, from.LaunchConfigurationName)}
	}
	for _, instance := range from.Instances {
		group.Instances = append(group.Instances, instanceFrom(instance))
	}
	for _, process := range from.SuspendedProcesses {
		group.Suspended = append(group.Suspended, aws.ToString(process.ProcessName))
	}
	for _, tag := range from.Tags {
		group.Tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	group.NodeGroup, group.Cluster = group.Tags["eks:nodegroup-name"], group.Tags["eks:cluster-name"]
	return group
}

func mixesSpot(shares *asgtypes.InstancesDistribution) bool {
	if shares == nil || shares.OnDemandPercentageAboveBaseCapacity == nil {
		return false
	}
	onDemand := *shares.OnDemandPercentageAboveBaseCapacity
	return onDemand < 100 && (onDemand > 0 || aws.ToInt32(shares.OnDemandBaseCapacity) > 0)
}

func instanceFrom(from asgtypes.Instance) Instance {
	weight, _ := strconv.Atoi(aws.ToString(from.WeightedCapacity))
	return Instance{
		ID: aws.ToString(from.InstanceId), Zone: aws.ToString(from.AvailabilityZone), Type: aws.ToString(from.InstanceType), Weight: weight,
		State: from.LifecycleState, Template: templateFrom(from.LaunchTemplate, from.LaunchConfigurationName),
		ScaleInProtected: aws.ToBool(from.ProtectedFromScaleIn),
	}
}
