package autoscaling

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// data is what the method stores in a record.
type data struct {
	Region  string `json:"region,omitempty"`
	Cluster string `json:"cluster,omitempty"`
	// Template and Type are what the instance was launched as, which its group no longer says once it is detached.
	Template cloud.Template `json:"template,omitzero"`
	Type     string         `json:"type,omitempty"`
	// Size is the group's desired capacity without any surge, and Grows means that it surges by growing.
	Size  int  `json:"size,omitempty"`
	Grows bool `json:"grows,omitempty"`
	// Warm holds the instances of the warm pool that had a node when the record began, and may be replacements all the same.
	Warm []string `json:"warm,omitempty"`
	// Nodeless holds the group's instances that had no node when the record began, and so are no replacements.
	Nodeless []string `json:"nodeless,omitempty"`
}

func dataOf(open record.Record) (stored data) {
	_ = json.Unmarshal(open.Data, &stored) // a record that is just being opened has none
	return stored
}

func instanceIn(group *cloud.Group, id string) (cloud.Instance, bool) {
	if i := slices.IndexFunc(group.Instances, func(instance cloud.Instance) bool { return instance.ID == id }); i >= 0 {
		return group.Instances[i], true
	}
	return cloud.Instance{}, false
}

// pool is one look at a group.
type pool struct {
	Inventory
	group    *cloud.Group
	records  []step.Open
	machines map[string]cloud.Machine
	nodes    map[string]*corev1.Node // by instance
	serving  []cloud.Instance
	nodeless []string
	warm     []string
	// grown holds the ids of the records for which the group is one larger.
	grown sets.Set[string]
	// Once a record has left the group, described holds the instances in serving, launches is as in an Observation, and
	// failed is the group's last launch.
	launches  string
	described []selection.Machine
	failed    cloud.Activity
}

// Observe implements rollout.Method.
func (m Method) Observe(ctx context.Context, records []step.Open, nodes []*corev1.Node) ([]step.Observation, error) {
	group, err := m.group(ctx, records[0].Pool)
	if err != nil {
		return nil, err
	}
	p := pool{Inventory: m.Inventory, group: group, records: records, nodes: make(map[string]*corev1.Node, len(nodes))}
	for _, node := range nodes {
		p.nodes[cloud.InstanceID(node.Spec.ProviderID)] = node
	}
	var leaving []string
	for _, open := range records {
		if instance, _ := instanceIn(group, open.Machine); !instance.Serves() || open.Leaving() {
			leaving = append(leaving, open.Machine)
		}
	}
	if p.machines, err = p.API.Machines(ctx, leaving); err == nil {
		p.serving, p.nodeless = p.findServing(), p.findNodeless()
		p.grown = p.findGrown()
		p.warm, err = p.findWarm(ctx)
	}
	if err == nil && len(leaving) > 0 {
		err = p.readLaunches(ctx)
	}
	observations := make([]step.Observation, len(records))
	for i := 0; i < len(records) && err == nil; i++ {
		observations[i], err = p.observe(records[i])
	}
	return observations, err
}

func (p *pool) readLaunches(ctx context.Context) (err error) {
	if err := p.API.ResolveVersions(ctx, p.group); err != nil {
		return err
	}
	p.launches = fmt.Sprint(p.group.Templates)
	for _, template := range p.group.Templates {
		// A parameter that cannot be read shows as a failed launch.
		image, err := p.API.ParameterImage(ctx, template)
		if p.launches += image; wait.Transient(err) {
			return err
		}
	}
	if p.described, err = p.machinesOf(ctx, p.group, p.serving); err != nil {
		return err
	}
	lacksClaim := slices.ContainsFunc(p.records, func(open step.Open) bool { return open.Leaving() && !p.hasClaim(open) && len(p.unclaimed(open)) == 0 })
	if p.capacity() >= p.group.Desired && !lacksClaim {
		return nil
	}
	p.failed, err = p.API.FailedLaunch(ctx, p.group.Name)
	return err
}

func (p pool) observe(open step.Open) (seen step.Observation, err error) {
	stored := dataOf(open.Record)
	instance, inGroup := instanceIn(p.group, open.Machine)
	machine, listed := p.machines[open.Machine]
	switch gone := machine.Terminated || !listed && !inGroup; {
	// In another region or account every instance would look terminated.
	case stored.Region != "" && stored.Region != p.Region, !listed && !inGroup && open.Live != nil && kube.NodeReady(open.Live):
		return seen, wait.Problem{
			Code: "instance_elsewhere", Object: "Instance " + open.Machine + " of record " + open.ID,
			Cause:  "is not in " + p.Region + " of this account",
			Remedy: "Point the provider's aws settings at the region and account of the cluster's nodes.",
		}
	case gone && open.Live == nil:
		seen.State = step.Terminated
	case gone, instance.Terminating():
		seen.State = step.Terminating
	case !inGroup, instance.Detaching(), p.grown.Has(open.ID):
		seen.State = step.Surplus
	}
	if node := p.nodes[open.Machine]; open.Live == nil && seen.State < step.Terminating && node != nil && node.UID != open.UID {
		seen.Rejoined = node
	}
	seen.Grows = stored.Grows
	seen.Unreplaced = p.unreplaced(open, seen.State)
	if !p.hasClaim(open) || p.group.Weighted() {
		seen.FailedLaunch = p.failed.ID
	}
	if seen.State == step.Serving {
		stored = data{Cluster: p.group.Cluster, Template: instance.Template, Type: instance.Type, Size: p.group.Desired - p.grown.Len(), Grows: p.group.Balanced}
	} else {
		seen.Candidates, seen.Awaited, seen.Launches = p.candidates(open, stored), p.awaited(), p.launches
		seen.Unsettled = p.unsettled(open, stored)
	}
	if stored.Grows && seen.State >= step.Terminating {
		p.observeExcess(open, &seen)
	}
	stored.Region, stored.Nodeless, stored.Warm = p.Region, p.nodeless, p.warm
	seen.Data, err = json.Marshal(stored)
	return seen, err
}

// findServing leaves out the terminated instances that a stale answer still shows in service.
func (p pool) findServing() []cloud.Instance {
	return slices.DeleteFunc(slices.Clone(p.group.Instances), func(instance cloud.Instance) bool {
		return !instance.Serves() || p.machines[instance.ID].Terminated
	})
}

func (p pool) findNodeless() (ids []string) {
	for _, instance := range p.group.Instances {
		claimed := slices.ContainsFunc(p.records, func(r step.Open) bool { return r.Replacement.Machine == instance.ID })
		if p.nodes[instance.ID] == nil && instance.Serves() && !claimed {
			ids = append(ids, instance.ID)
		}
	}
	return ids
}

func (p pool) findWarm(ctx context.Context) (ids []string, _ error) {
	if !p.group.WarmPool {
		return nil, nil
	}
	instances, err := p.API.WarmInstances(ctx, p.group.Name)
	for _, instance := range instances {
		if p.nodes[instance.ID] != nil {
			ids = append(ids, instance.ID)
		}
	}
	return ids, err
}
