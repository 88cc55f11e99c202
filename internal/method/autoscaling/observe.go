package autoscaling

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// data is what the method stores in a record.
type data struct {
	Region  string `json:"region,omitempty"`
	Cluster string `json:"cluster,omitempty"`
	// Template and Type are what the instance was launched as, which its group no longer says once it is detached.
	Template cloud.Template `json:"template,omitzero"`
	Type     string         `json:"type,omitempty"`
	// Warm holds the instances of the warm pool that had a node when the record began, and may be replacements all the same.
	Warm []string `json:"warm,omitempty"`
	// Nodeless holds the group's instances that had no node when the record began, and so are no replacements.
	Nodeless []string `json:"nodeless,omitempty"`
}

func dataOf(record rollout.Record) (stored data) {
	_ = json.Unmarshal(record.Data, &stored) // a record that is just being opened has none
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
	records  []rollout.Open
	machines map[string]cloud.Machine
	nodes    map[string]*corev1.Node // by instance
	serving  []cloud.Instance
	nodeless []string
	warm     []string
	// Once a record has left the group, described holds the instances in serving, launches is as in an Observation, and
	// failed is the group's last launch.
	launches  string
	described []rollout.Machine
	failed    cloud.Activity
}

// Observe implements rollout.Method.
func (m Method) Observe(ctx context.Context, records []rollout.Open, nodes []*corev1.Node) ([]rollout.Observation, error) {
	group, err := m.group(ctx, records[0].Pool)
	if err != nil {
		return nil, err
	}
	p := pool{Inventory: m.Inventory, group: group, records: records, nodes: make(map[string]*corev1.Node, len(nodes))}
	for _, node := range nodes {
		p.nodes[cloud.InstanceID(node.Spec.ProviderID)] = node
	}
	var leaving []string
	for _, record := range records {
		if instance, _ := instanceIn(group, record.Machine); !instance.Serves() || record.Leaving() {
			leaving = append(leaving, record.Machine)
		}
	}
	if p.machines, err = p.API.Machines(ctx, leaving); err == nil {
		p.serving, p.nodeless = p.findServing(), p.findNodeless()
		p.warm, err = p.findWarm(ctx)
	}
	if err == nil && len(leaving) > 0 {
		err = p.readLaunches(ctx)
	}
	observations := make([]rollout.Observation, len(records))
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
	if p.described, err = p.machinesOf(ctx, p.group, p.serving); err != nil || p.capacity() >= p.group.Desired {
		return err
	}
	p.failed, err = p.API.FailedLaunch(ctx, p.group.Name)
	return err
}

func (p pool) observe(record rollout.Open) (seen rollout.Observation, err error) {
	stored := dataOf(record.Record)
	instance, inGroup := instanceIn(p.group, record.Machine)
	machine, listed := p.machines[record.Machine]
	switch gone := machine.Terminated || !listed && !inGroup; {
	// In another region or account every instance would look terminated.
	case stored.Region != "" && stored.Region != p.Region, !listed && !inGroup && record.Live != nil && kube.NodeReady(record.Live):
		return seen, wait.Problem{
			Code: "instance_elsewhere", Object: "Instance " + record.Machine + " of record " + record.ID,
			Cause:  "is not in " + p.Region + " of this account",
			Remedy: "Point the provider's aws settings at the region and account of the cluster's nodes.",
		}
	case gone && record.Live == nil:
		seen.State = rollout.Terminated
	case gone, instance.Terminating():
		seen.State = rollout.Terminating
	case !inGroup, instance.Detaching():
		seen.State = rollout.Detached
	}
	if node := p.nodes[record.Machine]; record.Live == nil && seen.State < rollout.Terminating && node != nil && node.UID != record.UID {
		seen.Rejoined = node
	}
	if seen.State == rollout.Serving {
		seen.Data, err = json.Marshal(data{
			Region: p.Region, Cluster: p.group.Cluster, Template: instance.Template, Type: instance.Type, Nodeless: p.nodeless, Warm: p.warm,
		})
		return seen, err
	}
	seen.Candidates, seen.Awaited, seen.Launches = p.candidates(record, stored), p.awaited(), p.launches
	claimed := slices.ContainsFunc(p.serving, func(instance cloud.Instance) bool { return instance.ID == record.Replacement.Machine })
	if seen.Unsettled = p.unsettled(record, stored); !claimed || p.group.Weighted() {
		seen.FailedLaunch = p.failed.ID
	}
	seen.Data, err = json.Marshal(data{Region: p.Region, Nodeless: p.nodeless, Warm: p.warm})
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
		claimed := slices.ContainsFunc(p.records, func(r rollout.Open) bool { return r.Replacement.Machine == instance.ID })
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
