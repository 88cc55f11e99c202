package autoscaling

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/forecast"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// machinesOf compares each instance with what the group would launch now as the same instance type.
func (inv Inventory) machinesOf(ctx context.Context, group *cloud.Group, instances []cloud.Instance) ([]selection.Machine, error) {
	if len(instances) == 0 {
		return nil, nil
	}
	if err := inv.API.ResolveVersions(ctx, group); err != nil {
		return nil, err
	}
	type launch struct {
		template     cloud.Template
		instanceType string
	}
	machines, drift := make([]selection.Machine, len(instances)), map[launch]string{}
	otherZones := group.OtherZones()
	scaling := &forecast.Group{Name: group.Name, Tags: group.Tags, Full: group.Desired >= group.Max}
	for i, instance := range instances {
		key := launch{instance.Template, instance.Type}
		if _, known := drift[key]; !known {
			var err error
			if drift[key], err = inv.driftOf(ctx, group, instance); err != nil {
				return nil, err
			}
		}
		machines[i] = selection.Machine{
			ID: instance.ID, Zone: instance.Zone, Group: group.Name, Terminating: instance.Terminating(), Excluded: inv.excludes(group),
			ScaleInProtected: instance.ScaleInProtected, Drift: drift[key], Scaling: scaling,
			OtherZone: otherZones[instance.Zone], SurgesThere: group.Balanced && group.Rebalances(),
			Launch: record.Launch{
				TemplateID: instance.Template.ID, TemplateName: instance.Template.Name, Version: instance.Template.Version, InstanceType: instance.Type,
			},
		}
	}
	if !inv.Images || inv.excludes(group) || len(group.Templates) == 0 {
		return machines, nil
	}
	return machines, inv.findImageDrift(ctx, group, instances, machines)
}

func (inv Inventory) driftOf(ctx context.Context, group *cloud.Group, instance cloud.Instance) (string, error) {
	var wanted []cloud.Template
	for _, override := range group.OverridesFor(instance.Type) {
		wanted = append(wanted, group.Templates[override.Template])
	}
	switch {
	case len(wanted) == 0, slices.ContainsFunc(wanted, instance.Template.Is):
		return "", nil
	case instance.Template == cloud.Template{}:
		return "detached from group " + group.Name + ", which no longer says what it was launched from", nil
	}
	for _, template := range wanted {
		if template.ID == "" || template.ID != instance.Template.ID {
			continue
		}
		if same, err := inv.API.SameLaunchData(ctx, instance.Template, template); same || err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("%s, want %s", instance.Template, wanted[0]), nil
}

func (inv Inventory) findImageDrift(ctx context.Context, group *cloud.Group, instances []cloud.Instance, machines []selection.Machine) error {
	ids := make([]string, len(instances))
	for i, instance := range instances {
		ids[i] = instance.ID
	}
	running, err := inv.API.Machines(ctx, ids)
	if err != nil {
		return err
	}
	for i, id := range ids {
		machines[i].Launch.Image = running[id].Image
	}
	return inv.compareImages(ctx, group, machines)
}

func (inv Inventory) compareImages(ctx context.Context, group *cloud.Group, machines []selection.Machine) (err error) {
	ofTemplate := make([]string, len(group.Templates))
	for i, machine := range machines {
		var wanted []string
		for _, override := range group.OverridesFor(machine.Launch.InstanceType) {
			if override.Image == "" && ofTemplate[override.Template] == "" {
				if ofTemplate[override.Template], err = inv.API.Image(ctx, group.Templates[override.Template]); err != nil {
					return err
				}
			}
			wanted = append(wanted, cmp.Or(override.Image, ofTemplate[override.Template]))
		}
		if image := machine.Launch.Image; image != "" && !slices.Contains(wanted, image) {
			machines[i].ImageDrift = fmt.Sprintf("image %s, want %s", image, wanted[0])
		}
	}
	return nil
}

// Compare implements selection.Inventory.
func (inv Inventory) Compare(ctx context.Context, name string, launch record.Launch) (selection.Machine, error) {
	groups, err := inv.API.Groups(ctx, name)
	if len(groups) == 0 || len(groups[0].Templates) == 0 {
		return selection.Machine{Drift: "its group is gone"}, err
	}
	group, machines := &groups[0], []selection.Machine{{Launch: launch}}
	if err := inv.API.ResolveVersions(ctx, group); err != nil {
		return machines[0], err
	}
	template := cloud.Template{ID: launch.TemplateID, Name: launch.TemplateName, Version: launch.Version}
	machines[0].Drift, err = inv.driftOf(ctx, group, cloud.Instance{Template: template, Type: launch.InstanceType})
	switch {
	case err != nil || !inv.Images:
	case launch.Image == "":
		machines[0].ImageDrift = "its image is not known"
	default:
		err = inv.compareImages(ctx, group, machines)
	}
	return machines[0], err
}

// outdatedWarmPool finds the instances that the group would put in service before it launched any from its present template.
func (m Method) outdatedWarmPool(ctx context.Context, group *cloud.Group) (wait.Problems, error) {
	if !group.WarmPool {
		return nil, nil
	}
	instances, err := m.Inventory.API.WarmInstances(ctx, group.Name)
	if err != nil {
		return nil, err
	}
	machines, err := m.Inventory.machinesOf(ctx, group, instances)
	_, followsTemplates := selection.Find[selection.TemplateDrift](m.Spec.Criteria)
	var outdated []string
	for _, machine := range machines {
		if machine.ImageDrift != "" || machine.Drift != "" && (followsTemplates || !m.Inventory.Images) {
			outdated = append(outdated, machine.ID)
		}
	}
	if len(outdated) == 0 {
		return nil, err
	}
	return wait.Problems{{
		Code: "warm_pool_out_of_date", Object: "Auto Scaling group " + group.Name,
		Cause:  "would take its replacements from a warm pool whose instances it would no longer launch: " + wait.Names(outdated),
		Remedy: "Terminate those instances, so that the group warms new ones, then apply again.",
	}}, err
}
