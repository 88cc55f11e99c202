package cni

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/types"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
)

type cniModel struct {
	tf.ObjectIdentity
	UpdateStrategy   types.String   `tfsdk:"update_strategy"`
	MaxUnavailable   types.String   `tfsdk:"max_unavailable"`
	MaxSurge         types.String   `tfsdk:"max_surge"`
	ContainerRuntime types.String   `tfsdk:"container_runtime"`
	Sockets          types.Map      `tfsdk:"sockets"`
	Images           types.Map      `tfsdk:"images"`
	Env              types.Map      `tfsdk:"env"`
	Timeouts         timeouts.Value `tfsdk:"timeouts"`

	ID             types.String `tfsdk:"id"`
	SocketPath     types.String `tfsdk:"socket_path"`
	NodeLabel      types.String `tfsdk:"node_label"`
	Ref            types.String `tfsdk:"ref"`
	DefaultSockets types.Map    `tfsdk:"default_sockets"`
	Variants       types.Map    `tfsdk:"variants"`
	StaleNodes     types.List   `tfsdk:"stale_nodes"`
	PendingChanges types.Map    `tfsdk:"pending_changes"`
	Cluster        types.Object `tfsdk:"cluster"`
}

func (m cniModel) specKnown(ctx context.Context) bool {
	return tf.Known(ctx, m.Name, m.Namespace, m.UpdateStrategy, m.MaxUnavailable, m.MaxSurge,
		m.ContainerRuntime, m.Sockets, m.Images, m.Env)
}

// spec leaves out whatever is unknown.
func (m cniModel) spec() daemonset.Spec {
	spec := daemonset.Spec{
		Strategy:       tf.Parsed(parseStrategy, m.UpdateStrategy.ValueString()),
		MaxUnavailable: tf.Parsed(tf.ParseAmount, m.MaxUnavailable.ValueString()),
		MaxSurge:       tf.Parsed(tf.ParseAmount, m.MaxSurge.ValueString()),
		Runtime:        tf.Parsed(cri.ParseRuntime, m.ContainerRuntime.ValueString()),
		Sockets:        socketsOf(m.Sockets),
		Images:         map[string]string{},
		Env:            map[string]map[string]string{},
	}
	for container, image := range tf.StringsOf(m.Images) {
		spec.Images[container] = tf.Parsed(tf.ParseImage, image)
	}
	for container, element := range m.Env.Elements() {
		if variables, ok := element.(types.Map); ok {
			spec.Env[container] = tf.StringsOf(variables)
		}
	}
	return spec
}

func socketsOf(value types.Map) map[cri.Runtime]string {
	sockets := map[cri.Runtime]string{}
	for runtime, socket := range tf.StringsOf(value) {
		sockets[tf.Parsed(cri.ParseRuntime, runtime)] = tf.Parsed(cri.ParseSocket, socket)
	}
	return sockets
}

func socketsValue(sockets map[cri.Runtime]string) types.Map {
	plain := map[string]string{}
	for runtime, socket := range sockets {
		plain[string(runtime)] = socket
	}
	return tf.StringMap(plain)
}

// readArguments puts the live values of the owned fields in place of those that differ, so
// that a rewrite shows as drift. An equal value keeps the user's spelling.
func (m *cniModel) readArguments(ds *appsv1.DaemonSet) {
	spec, strategy := m.spec(), ds.Spec.UpdateStrategy
	if spec.Strategy != strategy.Type {
		m.UpdateStrategy = types.StringValue(string(strategy.Type))
	}
	readAmount := func(argument *types.String, have, live *intstr.IntOrString) {
		if have != nil && live != nil && have.String() != live.String() {
			*argument = types.StringValue(live.String())
		}
	}
	if rolling := strategy.RollingUpdate; rolling != nil {
		readAmount(&m.MaxUnavailable, spec.MaxUnavailable, rolling.MaxUnavailable)
		readAmount(&m.MaxSurge, spec.MaxSurge, rolling.MaxSurge)
	}

	if !m.Images.IsNull() {
		images := m.Images.Elements()
		for name, image := range spec.Images {
			if container := daemonset.Container(ds, name); container == nil {
				delete(images, name)
			} else if container.Image != image {
				images[name] = types.StringValue(container.Image)
			}
		}
		m.Images = types.MapValueMust(types.StringType, images)
	}
	if !m.Env.IsNull() {
		env := m.Env.Elements()
		for container, element := range env {
			if variables, ok := element.(types.Map); ok && !variables.IsNull() {
				env[container] = liveEnv(ds, container, variables)
			}
		}
		m.Env = types.MapValueMust(envType, env)
	}
}

// liveEnv drops a variable whose value is no longer the configured one. The other value
// is not read into state, since it may be someone's secret.
func liveEnv(ds *appsv1.DaemonSet, container string, configured types.Map) types.Map {
	variables := configured.Elements()
	for name, want := range tf.StringsOf(configured) {
		if value, set := daemonset.EnvValue(ds, container, name); !set || value != want {
			delete(variables, name)
		}
	}
	return types.MapValueMust(types.StringType, variables)
}

// observed returns m with every computed attribute as the plan found it.
func (m cniModel) observed(plan *daemonset.Plan, pending map[string]string) cniModel {
	m.ID, m.NodeLabel = types.StringValue(plan.Key().String()), types.StringValue(daemonset.NodeLabel(plan.Key()))
	m.SocketPath, m.Ref = tf.StringOrNull(plan.Socket()), types.StringValue(plan.Ref())
	m.DefaultSockets = socketsValue(plan.DefaultSockets())
	m.StaleNodes, m.PendingChanges = tf.StringList(plan.StaleNodes()), tf.StringMap(pending)
	variants := map[string]attr.Value{}
	for runtime, variant := range plan.Variants {
		variants[string(runtime)] = types.ObjectValueMust(variantType.AttrTypes, map[string]attr.Value{
			"daemonset": types.StringValue(variant.Name), "socket_path": tf.StringOrNull(plan.SocketOf(&variant.Spec.Template.Spec)),
		})
	}
	m.Variants = types.MapValueMust(variantType, variants)
	return m
}
