package teardowns

import (
	"context"
	"slices"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/clients"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/teardown"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const (
	groupDrainTimeout = 3 * time.Hour
	cannotReadGroups  = "Cannot read the guard's groups"
)

type nodeGroupGuard struct {
	guard[nodeGroupGuardModel, *nodeGroupGuardModel]
}

// NewNodeGroupGuard is kubecycle_node_group_guard.
func NewNodeGroupGuard() resource.Resource {
	return &nodeGroupGuard{guard[nodeGroupGuardModel, *nodeGroupGuardModel]{
		name: "_node_group_guard", updateTimeout: groupDrainTimeout, deleteTimeout: groupDrainTimeout,
	}}
}

func (m nodeGroupGuardModel) subject() string { return m.group().String() }

func (m nodeGroupGuardModel) claimKey() string { return m.claimKeyOf(m.group()) }

func (m nodeGroupGuardModel) claimKeyOf(group teardown.GroupName) string {
	return "guard of " + group.String() + " in " + m.name()
}

func (m nodeGroupGuardModel) allowedAs() []string {
	return []string{m.name(), m.groupEntry()}
}

// groupEntry is how allow_teardown names the group.
func (m nodeGroupGuardModel) groupEntry() string { return m.name() + "/" + m.group().Name }

func (m *nodeGroupGuardModel) plan(prior nodeGroupGuardModel) nodeGroupGuardModel {
	m.PendingGroups, m.CordonedNodes = tf.StringList(nil), tf.StringList(nil)
	// A name that is not known yet usually turns out the same, and then the old group is drained.
	expected := *m
	if m.ClusterName.IsUnknown() {
		expected.ClusterName = prior.ClusterName
	}
	return expected
}

// groupsLeft returns the groups that the guard holds and no longer names, and sets the engine to empty them.
func (m nodeGroupGuardModel) groupsLeft(ctx context.Context, engine *teardown.Group, prior nodeGroupGuardModel) ([]teardown.GroupName, error) {
	if !prior.Enabled.ValueBool() || m.name() != prior.name() {
		return nil, nil
	}
	held, err := engine.Held(ctx, prior.group())
	left := slices.DeleteFunc(held, func(name teardown.GroupName) bool { return name == m.group() })
	engine.Abandoned = slices.DeleteFunc(slices.Clone(left), func(name teardown.GroupName) bool { return name == prior.group() })
	engine.GrowNewGroup = m.GrowNewGroup.ValueBool()
	return left, err
}

func (m nodeGroupGuardModel) explain(
	ctx context.Context, run *clients.Clients, target teardown.Target, prior nodeGroupGuardModel, diags *diag.Diagnostics,
) {
	engine := m.engine(ctx, target)
	m.refuseUpdateInPlace(ctx, run, engine, diags)
	if !prior.Enabled.ValueBool() {
		m.warnOfUnguarded(ctx, engine, diags)
	}
	groups, err := m.groupsLeft(ctx, engine, prior)
	if diags.HasError() || tf.Warned(diags, cannotReadGroups, err) || len(groups) == 0 {
		return
	}
	if m.noteIntent(run, clients.MovesAway, groups, diags); diags.HasError() {
		return
	}
	tf.Warned(diags, "This guard will refuse to leave "+teardown.Describe(groups), m.refuseTakeover(ctx, run, engine, groups))
	preview, err := engine.PreviewLeave(ctx, m.group(), groups...)
	if tf.Warned(diags, cannotReadGroups, err) {
		return
	}
	summary := "This apply empties " + teardown.Describe(groups)
	if m.group().Name == "" {
		summary += ", unless the guard's group turns out to be the same"
	}
	showPreview(diags, summary, preview)
}

// claim makes the guard the holder of its group, and empties those that it replaces.
func (m nodeGroupGuardModel) claim(
	ctx context.Context, run *clients.Clients, target teardown.Target, prior nodeGroupGuardModel, diags *diag.Diagnostics,
) {
	engine := m.engine(ctx, target)
	groups, err := m.groupsLeft(ctx, engine, prior)
	if tf.Failed(diags, cannotReadGroups, err) {
		return
	}
	// This comes before the claim, after which a retry could no longer tell that the new group was another's.
	if tf.Failed(diags, "Cannot guard "+m.subject(), m.refuseTakeover(ctx, run, engine, groups)) {
		return
	}
	if tf.Failed(diags, "Cannot guard "+m.subject(), engine.Claim(ctx, m.group())) || len(groups) == 0 {
		return
	}
	notes, err := engine.Leave(ctx, m.group(), groups...)
	tf.Warned(diags, "Notes on emptying "+teardown.Describe(groups), notes.Err())
	tf.Failed(diags, "Cannot empty "+teardown.Describe(groups), err)
}

func (m nodeGroupGuardModel) explainRelease(prior nodeGroupGuardModel, diags *diag.Diagnostics) {
	if m.group().Name != "" && m.group() != prior.group() || len(prior.PendingGroups.Elements()) > 0 {
		diags.AddWarning("A guard that is turned off does not drain "+prior.subject(),
			"The guard has not finished moving away from that group. If this plan deletes it, its pods end with no gate.\n\n"+
				"To have it drained, leave the guard on.")
	}
}

func (m nodeGroupGuardModel) release(ctx context.Context, target teardown.Target) error {
	return m.engine(ctx, target).Release(ctx, m.group())
}

func (m *nodeGroupGuardModel) refresh(ctx context.Context, target teardown.Target, diags *diag.Diagnostics) {
	engine := m.engine(ctx, target)
	held, err := engine.Held(ctx, m.group())
	var pending, cordoned []string
	for _, name := range held {
		if name != m.group() {
			pending = append(pending, name.String())
		} else if err == nil {
			cordoned, err = engine.Marked(ctx, name)
		}
	}
	if !tf.Failed(diags, cannotReadGroups, err) {
		m.PendingGroups, m.CordonedNodes = tf.StringList(pending), tf.StringList(cordoned)
	}
}

func (m nodeGroupGuardModel) destruction(ctx context.Context, target teardown.Target, diags *diag.Diagnostics) *destruction {
	engine := m.engine(ctx, target)
	groups, err := engine.Held(ctx, m.group())
	if tf.Failed(diags, cannotReadGroups, err) {
		return nil
	}
	if !slices.Contains(groups, m.group()) {
		diags.AddWarning("This guard of "+m.subject()+" empties nothing", "A later guard holds the group.")
		return nil
	}
	return &destruction{
		subject: teardown.Describe(groups),
		preview: func(ctx context.Context, allowedAs string) (teardown.Preview, error) {
			engine.WholeCluster = allowedAs == m.name()
			preview, err := engine.Preview(ctx, groups...)
			preview.Blockers = append(preview.Blockers, preview.Unplaced...)
			return preview, err
		},
		run: func(ctx context.Context, allowedAs string) (wait.Problems, error) {
			engine.WholeCluster = allowedAs == m.name()
			return engine.Empty(ctx, groups...)
		},
	}
}
