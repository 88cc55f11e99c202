package teardown

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/sweep"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// GroupName is a managed node group or a plain Auto Scaling group.
type GroupName struct {
	Name    string `json:"name"`
	Managed bool   `json:"managed,omitempty"`
}

func (n GroupName) String() string {
	if n.Managed {
		return "node group " + n.Name
	}
	return "Auto Scaling group " + n.Name
}

// key is a digest, since a group's name may have characters that a ConfigMap's key may not.
func (n GroupName) key() string { return fmt.Sprintf("group.%.8x", sha256.Sum256([]byte(n.String()))) }

// Group is the guard of one group at a time.
type Group struct {
	Target
	Drain          drain.Options
	MaxUnavailable int
	// LoadBalancerDelay is as in a rollout.
	LoadBalancerDelay *time.Duration
	// Health and Gates are as in a rollout.
	Health health.Options
	Gates  []gate.Definition
	// Soak and CanarySoak are as in a rollout.Spec.
	Soak       *time.Duration
	CanarySoak time.Duration
	FinalSoak  time.Duration
	// GrowNewGroup has the group that the guard moves to raised to the size of those that it leaves.
	GrowNewGroup bool
	// Abandoned are groups that an apply moved to and then failed. They are emptied first.
	Abandoned []GroupName
	// Versions are recorded with a claim.
	Versions map[string]string
	// RequireCapacity refuses to begin unless the other nodes can take all the pods now.
	RequireCapacity bool
	// WholeCluster means that every group is going: budgets, capacity and gates do not count.
	WholeCluster bool

	// staying are Auto Scaling groups that are never emptied, and that take the pods.
	staying []string
	// newGroup is nil unless those have, or will be given, an instance. abandoned holds the Auto Scaling groups of Abandoned.
	newGroup  *newGroup
	abandoned []string
	notes     wait.Problems
}

// members is a group as it is now.
type members struct {
	exists  bool
	created time.Time
	// instances include those that a rollout detached from the group and never terminated.
	instances []string
	// groupOf gives each one's Auto Scaling group, and balanced holds those that have load balancers of their own.
	groupOf  map[string]string
	balanced []string
	// size is the largest of their desired capacities.
	size        int
	nodes       []*corev1.Node
	protections wait.Problems
}

func (g *Group) members(ctx context.Context, names ...GroupName) (members, error) {
	found := members{instances: []string{}, groupOf: map[string]string{}}
	scaling, err := g.scalingGroups(ctx, names)
	scaling = slices.DeleteFunc(scaling, func(name string) bool { return slices.Contains(g.staying, name) })
	if err != nil || len(scaling) == 0 {
		return found, err
	}
	groups, err := g.Cloud.Groups(ctx, scaling...)
	if err != nil {
		return found, err
	}
	for _, group := range groups {
		if group.Cluster != "" && group.Cluster != g.Name {
			return found, wait.Problem{
				Code: "group_of_another_cluster", Object: "Auto Scaling group " + group.Name,
				Cause: "belongs to cluster " + group.Cluster + ", not " + g.Name, Remedy: "Correct cluster_name or the group.",
			}
		}
		found.exists, found.created = true, group.Created.UTC().Truncate(time.Second)
		for _, instance := range group.Instances {
			found.instances = append(found.instances, instance.ID)
			found.groupOf[instance.ID] = group.Name
		}
		found.size = max(found.size, group.Desired)
		if group.Balanced {
			found.balanced = append(found.balanced, group.Name)
		}
	}
	found.protections = groupProtections(groups)
	surged, err := sweep.SurgeInstancesOf(ctx, g.Cloud, g.VPC, scaling)
	if err != nil {
		return found, err
	}
	found.instances = append(found.instances, surged...)
	for _, id := range surged {
		found.groupOf[id] = ""
	}
	found.nodes, err = g.nodes(ctx, func(node *corev1.Node) bool {
		return slices.Contains(found.instances, cloud.InstanceID(node.Spec.ProviderID))
	})
	return found, err
}

func (g *Group) scalingGroups(ctx context.Context, names []GroupName) ([]string, error) {
	var scaling []string
	for _, name := range names {
		if !name.Managed {
			scaling = append(scaling, name.Name)
			continue
		}
		out, err := g.Cloud.EKS.DescribeNodegroup(ctx, &eks.DescribeNodegroupInput{ClusterName: &g.Name, NodegroupName: &name.Name})
		switch {
		case wait.HasAWSCode(err, "ResourceNotFoundException"):
		case err != nil:
			return nil, fmt.Errorf("describe %s: %w", name, err)
		case out.Nodegroup.Resources != nil:
			for _, group := range out.Nodegroup.Resources.AutoScalingGroups {
				scaling = append(scaling, aws.ToString(group.Name))
			}
		}
	}
	return scaling, nil
}

// Held returns the groups that this guard has to empty before it is done: current, unless a
// later guard has taken that over, and any that it moved away from and did not finish.
func (g *Group) Held(ctx context.Context, current GroupName) ([]GroupName, error) {
	if g.Kube == nil {
		return []GroupName{current}, nil
	}
	records, err := g.records().Load(ctx)
	var held []GroupName
	if g.holds(records[current.key()]) {
		held = append(held, current)
	}
	for _, key := range slices.Sorted(maps.Keys(records)) {
		if r := records[key]; r.Group != nil && r.Holder == g.Guard && *r.Group != current {
			held = append(held, *r.Group)
		}
	}
	return held, err
}

// Marked returns the group's nodes that a group guard has cordoned or tainted.
func (g *Group) Marked(ctx context.Context, name GroupName) ([]string, error) {
	found, err := g.members(ctx, name)
	return namesOf(slices.DeleteFunc(found.nodes, func(node *corev1.Node) bool { return !isMarked(node) })), err
}

// Claim makes this guard the holder of a group, and puts back in service what an earlier run left cordoned there.
func (g *Group) Claim(ctx context.Context, name GroupName) error {
	found, err := g.members(ctx, name)
	if err != nil {
		return err
	}
	if !found.exists {
		return wait.Problem{
			Code: "group_not_found", Object: "The " + name.String(), Cause: "does not exist in cluster " + g.Name,
			Remedy: "Take the name from the group's own resource, so that it is created first.",
		}
	}
	if err := g.records().Save(ctx, name.key(), record{Holder: g.Guard, Group: &name, Created: found.created, Versions: g.Versions}); err != nil {
		return err
	}
	return g.restore(ctx, name.String(), found.nodes)
}

// Release puts the guard's groups back in service, and gives them up.
func (g *Group) Release(ctx context.Context, current GroupName) error {
	held, err := g.Held(ctx, current)
	if err != nil {
		return err
	}
	found, err := g.members(ctx, held...)
	if err == nil {
		err = g.restore(ctx, Describe(held), found.nodes)
	}
	if err == nil {
		err = g.liftHolds(ctx, slices.DeleteFunc(slices.Clone(held), func(name GroupName) bool { return name == current }))
	}
	if err != nil {
		return err
	}
	return g.forget(ctx, held)
}

// IsAnothers reports a group that another guard holds. Moving to one is no replacement.
func (g *Group) IsAnothers(ctx context.Context, name GroupName) (bool, error) {
	records, err := g.records().Load(ctx)
	held := records[name.key()]
	if err != nil || g.holds(held) || held.Holder == passedOn {
		return false, err
	}
	found, err := g.members(ctx, name)
	return found.exists && (held.Created.IsZero() || held.Created.Equal(found.created)), err
}

// RecordedVersions returns those of the last claim of a group.
func (g *Group) RecordedVersions(ctx context.Context, name GroupName) (map[string]string, error) {
	records, err := g.records().Load(ctx)
	held := records[name.key()]
	if err != nil || len(held.Versions) == 0 {
		return nil, err
	}
	found, err := g.members(ctx, name)
	if !found.exists || !held.Created.Equal(found.created) {
		return nil, err
	}
	return held.Versions, err
}

// Unguarded returns the cluster's groups that no guard holds, unless this one exists.
func (g *Group) Unguarded(ctx context.Context, unless GroupName) (unguarded []GroupName, _ error) {
	records, err := g.records().Load(ctx)
	if err != nil {
		return nil, err
	}
	groups, err := g.Cloud.Groups(ctx)
	for _, group := range groups {
		if _, tagged := group.Tags["kubernetes.io/cluster/"+g.Name]; group.Cluster != g.Name && !tagged {
			continue
		}
		if group.IsNamed(unless.Name) {
			return nil, nil
		}
		own, managed := GroupName{Name: group.Name}, GroupName{Name: group.NodeGroup, Managed: true}
		switch {
		case records[own.key()].Group != nil, records[managed.key()].Group != nil:
		case group.NodeGroup != "":
			unguarded = append(unguarded, managed)
		default:
			unguarded = append(unguarded, own)
		}
	}
	return unguarded, err
}

// passedOn is the holder that release 0.2.0 stored for a group that no guard holds.
const passedOn = "passed-on"

func (g *Group) forget(ctx context.Context, names []GroupName) error {
	for _, name := range names {
		if err := g.records().Delete(ctx, name.key()); err != nil {
			return err
		}
	}
	return nil
}

// Leave is Empty for a guard that goes on to another group. A managed node group and its
// Auto Scaling group are two names for the same nodes, which are then not drained.
func (g *Group) Leave(ctx context.Context, next GroupName, names ...GroupName) (wait.Problems, error) {
	var err error
	if g.staying, err = g.scalingGroups(ctx, []GroupName{next}); err != nil {
		return nil, err
	}
	return g.Empty(ctx, names...)
}

// Describe names groups inside a sentence.
func Describe(names []GroupName) string {
	var described []string
	for _, name := range names {
		described = append(described, name.String())
	}
	return strings.Join(described, " and ")
}
