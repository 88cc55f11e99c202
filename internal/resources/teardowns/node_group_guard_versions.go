package teardowns

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/clients"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/teardown"
)

func (m nodeGroupGuardModel) knownVersions() map[string]string {
	known := map[string]string{}
	for key, value := range m.Versions.Elements() {
		if text, ok := value.(types.String); ok && !text.IsUnknown() {
			known[key] = strings.TrimSpace(text.ValueString())
		}
	}
	return known
}

// changedVersions takes a value that is not known yet for a change, and a key that is new or gone for none.
func changedVersions(recorded map[string]string, planned types.Map) (changes []string) {
	for _, key := range slices.Sorted(maps.Keys(recorded)) {
		value, has := planned.Elements()[key].(types.String)
		switch now := strings.TrimSpace(value.ValueString()); {
		case planned.IsUnknown(), has && value.IsUnknown():
			changes = append(changes, key+": "+strconv.Quote(recorded[key])+" -> (known after apply)")
		case has && now != recorded[key]:
			changes = append(changes, key+": "+strconv.Quote(recorded[key])+" -> "+strconv.Quote(now))
		}
	}
	return changes
}

// refuseUpdateInPlace goes by the cluster's record, since after a failed update the state still names the old group.
func (m nodeGroupGuardModel) refuseUpdateInPlace(ctx context.Context, run *clients.Clients, engine *teardown.Group, diags *diag.Diagnostics) {
	if m.group().Name == "" || m.Versions.IsNull() {
		return
	}
	recorded, err := engine.RecordedVersions(ctx, m.group())
	changes := changedVersions(recorded, m.Versions)
	if tf.Warned(diags, cannotReadGroups, err) || len(changes) == 0 {
		return
	}
	summary := "This plan updates " + m.subject() + " in place, with no gate"
	detail := changeList("It keeps the group, and changes:", changes, "") +
		"\n\nEKS then replaces the nodes by itself, with no canary and no way back."
	// Terraform plans before a destroy too, and again at apply, when nothing is refreshed and the update has been made.
	mayDestroy := run.AllowTeardownUnknown || slices.ContainsFunc(m.allowedAs(), run.TeardownAllowed)
	if m.AllowEKSUpdate.ValueBool() || m.AllowEKSUpdate.IsUnknown() || mayDestroy || !run.GuardRefreshed.Load() {
		diags.AddWarning(summary, detail)
		return
	}
	diags.AddError(summary, detail+" Nothing was changed.\n\n"+
		"Give the group a new name too, so that a new one is made and the guard drains this one. To let EKS update it, set allow_eks_update = true.")
}

// warnOfUnguarded is for a guard that is added in the same change that replaces its group.
func (m nodeGroupGuardModel) warnOfUnguarded(ctx context.Context, engine *teardown.Group, diags *diag.Diagnostics) {
	unguarded, err := engine.Unguarded(ctx, m.group())
	if tf.Warned(diags, cannotReadGroups, err) || len(unguarded) == 0 {
		return
	}
	diags.AddWarning("A new guard drains no group that this plan replaces",
		"Its own group does not exist yet, and no guard holds "+teardown.Describe(unguarded)+
			". If this plan deletes one of those, its nodes end with no gate.\n\n"+
			"To have it drained, apply the guard alone first, on the group as it is. Then change the group.")
}
