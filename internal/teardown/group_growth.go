package teardown

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// newGroup implements step.NewGroup.
type newGroup struct {
	cloud *cloud.Client
	name  string
	// want is the size to grow to, or zero.
	want int
	seen atomic.Pointer[seenGroup]

	mu wait.Mutex
	// asked and reached are the largest sizes that it has been set to, and been seen to have.
	asked, reached int
}

type seenGroup struct {
	cloud.Group
	instances sets.Set[string]
}

// findNeighbours sets newGroup and abandoned, for a guard that leaves these members.
func (g *Group) findNeighbours(ctx context.Context, left members) (err error) {
	if g.abandoned, err = g.scalingGroups(ctx, g.Abandoned); err != nil || len(g.staying) == 0 {
		return err
	}
	found := &newGroup{cloud: g.Cloud, name: g.staying[0]}
	group, err := found.read(ctx)
	if g.GrowNewGroup {
		found.want = min(left.size, group.Max)
	}
	if group.instances.Len() > 0 || found.want > 0 {
		g.newGroup = found
	}
	return err
}

func (n *newGroup) read(ctx context.Context) (*seenGroup, error) {
	groups, err := n.cloud.Groups(ctx, n.name)
	seen := &seenGroup{instances: sets.New[string]()}
	for _, group := range groups {
		seen.Group = group
		for _, instance := range group.Instances {
			seen.instances.Insert(instance.ID)
		}
	}
	if err == nil {
		n.seen.Store(seen)
	}
	return seen, err
}

func (n *newGroup) Has(node *corev1.Node) bool {
	return n.seen.Load().instances.Has(cloud.InstanceID(node.Spec.ProviderID))
}

func (n *newGroup) Expected() int { return max(0, n.want-n.seen.Load().Capacity()) }

func (n *newGroup) Grow(ctx context.Context, nodes []*corev1.Node, whole bool) (wait.Problems, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	size := n.want
	if !whole && n.asked < n.want {
		size = min(size, 1)
	}
	group, err := n.read(ctx)
	if err != nil || size <= n.reached {
		return nil, err
	}
	if group.Desired < size && n.asked < size {
		if err := n.cloud.Resize(ctx, n.name, size); err != nil {
			return nil, err
		}
		n.asked = size
	}
	ready := group.Group
	ready.Instances = slices.DeleteFunc(slices.Clone(ready.Instances), func(instance cloud.Instance) bool {
		return !slices.ContainsFunc(nodes, func(node *corev1.Node) bool {
			return kube.NodeReady(node) && cloud.InstanceID(node.Spec.ProviderID) == instance.ID
		})
	})
	if ready.Capacity() >= size {
		n.reached = size
		return nil, nil
	}
	problem := wait.Problem{
		Code: "group_below_desired", Object: "Auto Scaling group " + n.name,
		Cause:  fmt.Sprintf("has %d of the %d Ready nodes that it is grown to", ready.Capacity(), size),
		Remedy: "Check the group's scaling activities and its instances' logs, then apply again to continue.",
	}
	failed, err := n.cloud.FailedLaunch(ctx, n.name)
	if failed.ID != "" {
		problem.Cause += ". A launch has failed: " + strings.TrimSuffix(failed.Message, ".")
	}
	return wait.Problems{problem}, err
}
