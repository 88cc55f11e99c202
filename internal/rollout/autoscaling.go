package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// detachTimeout bounds how long a busy group may refuse a detach.
const detachTimeout = 5 * time.Minute

// autoScaling has a node's group replace its instance. It surges by detaching, so that the
// group's sizes, which Terraform may manage, never change.
type autoScaling struct{}

func (autoScaling) String() string     { return "auto_scaling" }
func (autoScaling) endsMachines() bool { return true }

func (autoScaling) pool(node Node) string {
	if node.Group == nil {
		return ""
	}
	return node.Group.Name
}

// liveGroup returns an empty group when it is gone.
func (r *roll) liveGroup(ctx context.Context, name string) (*cloud.Group, error) {
	groups, err := r.Cloud.Groups(ctx, name)
	if len(groups) == 0 {
		return &cloud.Group{Name: name}, err
	}
	return &groups[0], nil
}

func instanceIn(group *cloud.Group, id string) (cloud.Instance, bool) {
	if i := slices.IndexFunc(group.Instances, func(instance cloud.Instance) bool { return instance.ID == id }); i >= 0 {
		return group.Instances[i], true
	}
	return cloud.Instance{}, false
}

// busyAsProblem lets a wait look at the group again after a refusal, which may be the echo of a call that landed.
func busyAsProblem(problems wait.Problems, err error) (wait.Problems, error) {
	if cloud.GroupBusy(err) {
		return wait.Explain(err), nil
	}
	return problems, err
}

func (r *roll) surge(ctx context.Context, b *batch) error {
	members := b.where(func(m member) bool { return m.Surge && !m.Ending })
	if len(members) == 0 {
		return nil
	}
	return wait.Fail("Cannot launch a replacement for "+b.names(), wait.Until(ctx, detachTimeout, func(ctx context.Context) (wait.Problems, error) {
		group, err := r.liveGroup(ctx, b.Pool)
		if err != nil {
			return nil, err
		}
		var attached []string
		for _, m := range members {
			if instance, _ := instanceIn(group, m.Instance); instance.Serves() {
				attached = append(attached, m.Instance)
			}
		}
		return busyAsProblem(nil, r.Cloud.Detach(ctx, b.Pool, attached, map[string]string{
			cloud.ClusterUIDTag: r.ClusterUID, cloud.ClusterNameTag: cmp.Or(r.ClusterName, group.Cluster),
		}))
	}))
}

// retire ends the instances, and then deletes their Nodes, which a cluster with no cloud controller would keep.
func (autoScaling) retire(ctx context.Context, r *roll, b *batch, members []member) error {
	ids := make([]string, len(members))
	for i, m := range members {
		ids[i] = m.Instance
	}
	return wait.Until(ctx, r.GateTimeout, func(ctx context.Context) (wait.Problems, error) {
		group, err := r.liveGroup(ctx, b.Pool)
		if err != nil {
			return nil, err
		}
		machines, err := r.Cloud.Machines(ctx, ids)
		if err != nil {
			return nil, err
		}
		isDetached := func(id string) bool {
			_, inGroup := instanceIn(group, id)
			return !inGroup && !machines[id].Terminated && machines[id].Tags[cloud.DetachedFromTag] != ""
		}
		if err := r.Cloud.TerminateDetached(ctx, slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !isDetached(id) })); err != nil {
			return nil, err
		}
		return busyAsProblem(wait.Gather(ctx, members, func(ctx context.Context, m member) (wait.Problems, error) {
			machine, listed := machines[m.Instance]
			instance, inGroup := instanceIn(group, m.Instance)
			waiting := wait.Problems{{
				Object: "Instance " + m.Instance, Cause: "is still running",
				Remedy: "Check the lifecycle hooks and scaling activities of group " + b.Pool + ", then apply again to continue.",
			}}
			switch {
			case (!listed && !inGroup) || machine.Terminated:
				if m.Name == "" {
					return nil, nil
				}
				return nil, r.deleteNode(ctx, m.NodeRef)
			case instance.Serves():
				return waiting, r.Cloud.TerminateMember(ctx, m.Instance)
			case !inGroup && !isDetached(m.Instance):
				waiting[0].Cause, waiting[0].Remedy = "was taken out of group "+b.Pool+" by someone else", "Terminate it, then apply again to continue."
			}
			return waiting, nil
		}))
	})
}

func (autoScaling) arrivals(ctx context.Context, r *roll, b *batch, members []member) (arrivals, error) {
	// Nodes are read first, so that none is missed for want of its instance.
	joined, err := r.joinedSince(ctx, b)
	if err != nil {
		return arrivals{}, err
	}
	group, err := r.liveGroup(ctx, b.Pool)
	if err == nil && len(joined) > 0 && r.followsTemplates() {
		err = r.Cloud.ResolveVersions(ctx, group)
	}
	if err != nil {
		return arrivals{}, err
	}

	found, registered := arrivals{need: len(members)}, r.registered()
	for _, node := range joined {
		if instance, _ := instanceIn(group, cloud.InstanceID(node.Spec.ProviderID)); instance.Serves() && !slices.Contains(b.Nodeless, instance.ID) {
			node.Group, node.Instance, registered[instance.ID] = group, instance, true
			found.joined = append(found.joined, node)
		}
	}
	serving := 0
	for _, instance := range group.Instances {
		leaving := slices.ContainsFunc(b.Members, func(m member) bool { return m.Instance == instance.ID && (m.Surge || m.Ending) })
		if !instance.Serves() || leaving {
			continue
		}
		if serving++; !registered[instance.ID] && !slices.Contains(b.Nodeless, instance.ID) {
			found.unregistered = append(found.unregistered, instance.ID)
			found.missing = append(found.missing, wait.Problem{
				Object: "Instance " + instance.ID + " of group " + b.Pool, Cause: "has not joined the cluster", Remedy: mendTemplate,
			})
		}
	}
	if serving < group.Desired {
		found.missing = append(found.missing, wait.Problem{
			Object: "Auto Scaling group " + b.Pool, Cause: fmt.Sprintf("has launched %d of %d instances", serving, group.Desired),
			Remedy: "Check the group's scaling activities, then apply again to continue.",
		})
	}
	// A group that was scaled in meanwhile launches fewer than were taken from it.
	if found.final = len(found.missing) == 0; found.final {
		found.need = min(found.need, len(found.joined))
	}
	return found, nil
}

const mendTemplate = "Mend the launch template, then apply again: that replaces the failed instance before any other. " +
	"If the fault lies elsewhere, mend it and terminate that instance."

// discardSuspects replaces the replacements that failed a gate, once the group would launch something else.
func (r *roll) discardSuspects(ctx context.Context, b *batch) error {
	if r.Method != AutoScaling || len(b.Suspects) == 0 {
		return nil
	}
	group := r.group(b.Pool)
	if err := r.Cloud.ResolveVersions(ctx, group); err != nil {
		return err
	}
	for _, suspect := range b.Suspects {
		instance, _ := instanceIn(group, suspect.Instance)
		if !instance.Serves() || group.Launches(instance.Template) || slices.ContainsFunc(b.Members, func(m member) bool { return m.Instance == instance.ID }) {
			continue
		}
		// It may have registered since the gate gave up.
		if i := slices.IndexFunc(r.all, func(node Node) bool { return node.Instance.ID == instance.ID }); i >= 0 {
			suspect.NodeRef = kube.RefTo(r.all[i])
		}
		suspect.Discarded = true
		b.Members = append(b.Members, suspect)
	}
	// One at a time, since they may carry pods.
	for _, m := range b.where(func(m member) bool { return m.Discarded && !m.Ending }) {
		r.Progress("replacing " + m.name() + ", which failed its checks and predates the group's launch template")
		if err := r.drain(ctx, b, []member{m}); err != nil {
			return err
		}
		if err := r.retire(ctx, b, []member{m}); err != nil {
			return err
		}
	}
	return nil
}
