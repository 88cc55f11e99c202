package autoscaling

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Refusals implements selection.Inventory.
func (inv Inventory) Refusals(ctx context.Context, nodes []*corev1.Node) (wait.Problems, error) {
	if len(inv.Groups) == 0 {
		return nil, nil
	}
	groups, err := inv.API.Groups(ctx)
	if err != nil {
		return nil, err
	}
	own, cluster := inv.ownGroups(groups, nodes)
	var problems wait.Problems
	for _, name := range slices.Sorted(maps.Keys(inv.Groups)) {
		// Every cluster may have a managed node group of this name.
		i := slices.IndexFunc(groups, func(group cloud.Group) bool {
			return group.IsNamed(name) && (group.Cluster == cluster || group.Cluster == "" || cluster == "")
		})
		switch {
		case i < 0 && !inv.AllowMissing:
			problems = append(problems, inv.notFound(name, own))
		case i >= 0 && inv.Follows: // otherwise a group that was not moved to the version would leave every node up to date
			differs, err := inv.versionDiffers(ctx, &groups[i])
			if err != nil {
				return nil, err
			}
			problems = append(problems, differs...)
		}
	}
	return problems, nil
}

// Populated implements selection.Inventory.
func (inv Inventory) Populated(ctx context.Context) ([]string, error) {
	if len(inv.Groups) == 0 {
		return nil, nil
	}
	groups, err := inv.API.Groups(ctx)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(inv.Groups)), func(name string) bool {
		return !slices.ContainsFunc(groups, func(group cloud.Group) bool { return group.IsNamed(name) && len(group.Instances) > 0 })
	}), err
}

// ownGroups names the groups that are known to be the cluster's, and the cluster too where that is known.
func (inv Inventory) ownGroups(groups []cloud.Group, nodes []*corev1.Node) (names []string, cluster string) {
	instances := sets.New[string]()
	for _, node := range nodes {
		instances.Insert(cloud.InstanceID(node.Spec.ProviderID))
	}
	hasNode := func(group cloud.Group) bool {
		return slices.ContainsFunc(group.Instances, func(instance cloud.Instance) bool { return instances.Has(instance.ID) })
	}
	cluster = inv.ClusterName
	for _, group := range groups {
		if cluster == "" && hasNode(group) {
			cluster = group.Cluster
		}
	}
	for _, group := range groups {
		if hasNode(group) || cluster != "" && group.Cluster == cluster {
			names = append(names, cmp.Or(group.NodeGroup, group.Name))
		}
	}
	slices.Sort(names)
	return names, cluster
}

func (inv Inventory) notFound(name string, own []string) wait.Problem {
	return wait.Problem{
		Code: "group_not_found", Object: "Group " + name + " in auto_scaling_groups",
		Cause:  "does not exist in " + inv.Region + ", where the cluster has " + cmp.Or(strings.Join(own, ", "), "no group"),
		Remedy: "Give the full name of an Auto Scaling group or of a managed node group. If it may not exist yet, set allow_missing_groups = true.",
	}
}

// versionDiffers leaves out a managed node group, whose template is EKS's copy with versions of its own.
func (inv Inventory) versionDiffers(ctx context.Context, group *cloud.Group) (wait.Problems, error) {
	wanted := strings.TrimSpace(inv.Groups[group.Name])
	if _, err := strconv.Atoi(wanted); err != nil || group.NodeGroup != "" || group.Templates[0].ID == "" {
		return nil, nil //nolint:nilerr // $Latest and the like name no one version
	}
	if err := inv.API.ResolveVersions(ctx, group); err != nil || group.Templates[0].Version == wanted {
		return nil, err
	}
	return wait.Problems{{
		Code: "template_version_differs", Object: "Auto Scaling group " + group.Name,
		Cause:  fmt.Sprintf("launches from %s, but auto_scaling_groups names version %s", group.Templates[0], wanted),
		Remedy: "Point the group at that version, or at $Latest.",
	}}, nil
}
