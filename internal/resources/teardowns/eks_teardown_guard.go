package teardowns

import (
	"context"
	"fmt"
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
	clusterTeardownTimeout = time.Hour
	cannotReadRecord       = "Cannot read the record of teardowns"
)

type eksTeardownGuard struct {
	guard[eksTeardownGuardModel, *eksTeardownGuardModel]
}

// NewEKSTeardownGuard is kubecycle_eks_teardown_guard.
func NewEKSTeardownGuard() resource.Resource {
	return &eksTeardownGuard{guard[eksTeardownGuardModel, *eksTeardownGuardModel]{
		name: "_eks_teardown_guard", updateTimeout: guardApplyTimeout, deleteTimeout: clusterTeardownTimeout,
	}}
}

func (m eksTeardownGuardModel) subject() string { return "EKS cluster " + m.name() }

func (m eksTeardownGuardModel) claimKey() string { return "guard of " + m.name() }

func (m eksTeardownGuardModel) allowedAs() []string { return []string{m.name()} }

func (m *eksTeardownGuardModel) plan(eksTeardownGuardModel) eksTeardownGuardModel {
	m.AbandonedSteps = tf.StringMap(nil)
	return *m
}

func (m eksTeardownGuardModel) explain(
	ctx context.Context, _ *clients.Clients, target teardown.Target, _ eksTeardownGuardModel, diags *diag.Diagnostics,
) {
	if !tf.Known(ctx, m.Steps) {
		return
	}
	engine := m.engine(target)
	status, err := engine.Status(ctx)
	if tf.Warned(diags, cannotReadRecord, err) {
		return
	}
	if len(status.Progress) > 0 {
		diags.AddWarning("A teardown of "+engine.Name+" was abandoned", wait.Lines(tf.Describe(status.Progress))+
			"\n\nThis apply uncordons the nodes and starts the DaemonSets again. What was deleted stays deleted. "+
			"To finish the teardown instead, destroy again.")
	}
	for _, step := range engine.Steps {
		if !slices.Contains(status.Held, step) {
			diags.AddWarning("Another guard holds step "+string(step)+" of "+engine.Name,
				"This guard will skip it. Give each step to one guard; if the other is gone, apply with -replace to take the step back.")
		}
	}
}

// claim makes the guard the holder of its steps, and undoes an abandoned teardown of them.
func (m eksTeardownGuardModel) claim(
	ctx context.Context, _ *clients.Clients, target teardown.Target, _ eksTeardownGuardModel, diags *diag.Diagnostics,
) {
	engine := m.engine(target)
	if !tf.Failed(diags, "Cannot record the guard in the cluster", engine.Claim(ctx)) {
		tf.Failed(diags, "Cannot undo the abandoned teardown", engine.Recover(ctx))
	}
}

func (eksTeardownGuardModel) explainRelease(eksTeardownGuardModel, *diag.Diagnostics) {}

func (m eksTeardownGuardModel) release(ctx context.Context, target teardown.Target) error {
	return m.engine(target).Release(ctx)
}

func (m *eksTeardownGuardModel) refresh(ctx context.Context, target teardown.Target, diags *diag.Diagnostics) {
	status, err := m.engine(target).Status(ctx)
	if !tf.Failed(diags, cannotReadRecord, err) {
		m.AbandonedSteps = tf.StringMap(status.Progress)
	}
}

func (m eksTeardownGuardModel) destruction(ctx context.Context, target teardown.Target, diags *diag.Diagnostics) *destruction {
	engine := m.engine(target)
	if target.Kube != nil {
		status, err := engine.Status(ctx)
		if tf.Failed(diags, cannotReadRecord, err) {
			return nil
		}
		if engine.Steps = status.Held; len(engine.Steps) == 0 {
			diags.AddWarning("This guard of "+m.name()+" tears nothing down", "A later guard holds all of its steps.")
			return nil
		}
	}
	d := &destruction{
		subject: m.subject(),
		preview: func(ctx context.Context, _ string) (teardown.Preview, error) { return engine.Preview(ctx) },
		run:     func(ctx context.Context, _ string) (wait.Problems, error) { return engine.Run(ctx) },
	}
	if len(engine.Steps) < len(teardown.Steps) {
		d.part = fmt.Sprintf(" %v", engine.Steps)
	}
	return d
}
