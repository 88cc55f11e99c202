package hooks

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringdefault"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	k8stypes "k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/hook"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
)

const defaultMaxParallel = "10%"

type nodeHookModel struct {
	tf.ObjectIdentity
	Image              types.String   `tfsdk:"image"`
	Command            types.List     `tfsdk:"command"`
	Environment        types.Map      `tfsdk:"environment"`
	EnvironmentSecrets types.List     `tfsdk:"environment_secrets"`
	Triggers           types.Map      `tfsdk:"triggers"`
	NodeSelector       types.Map      `tfsdk:"node_selector"`
	MaxParallel        types.String   `tfsdk:"max_parallel"`
	PauseImage         types.String   `tfsdk:"pause_image"`
	ImagePullSecrets   types.List     `tfsdk:"image_pull_secrets"`
	PriorityClassName  types.String   `tfsdk:"priority_class_name"`
	Timeouts           timeouts.Value `tfsdk:"timeouts"`
	ID                 types.String   `tfsdk:"id"`
	Ref                types.String   `tfsdk:"ref"`
	FailedNodes        types.Map      `tfsdk:"failed_nodes"`
	PendingNodes       types.Map      `tfsdk:"pending_nodes"`
	Notice             types.String   `tfsdk:"notice"`
	Cluster            types.Object   `tfsdk:"cluster"`
}

func (*nodeHook) Schema(ctx context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	replaces := []planmodifier.String{stringplanmodifier.RequiresReplace()}
	secretNames := []validator.List{listvalidator.NoNullValues(), listvalidator.ValueStringsAre(tf.Parses(tf.ParseObjectName))}
	const limit = "The limit for all nodes together; the next apply continues. Defaults to `1h`."
	resp.Schema = schema.Schema{
		MarkdownDescription: "Runs a privileged container against the host of every selected Linux node, whatever its runtime, " +
			"including nodes that join later. " +
			"It runs again when it changes and after a reboot, so it must be idempotent. No privileged container stays running. " +
			"Destroy deletes the hook's DaemonSet and undoes nothing on the hosts.",
		Attributes: map[string]schema.Attribute{
			"name": schema.StringAttribute{
				MarkdownDescription: "Up to 40 lower-case letters, digits and hyphens, unique in the namespace. " +
					"The DaemonSet is `kubecycle-hook-<name>`.",
				Required: true, Validators: []validator.String{tf.Parses(parseHookName)}, PlanModifiers: replaces,
			},
			"namespace": schema.StringAttribute{
				MarkdownDescription: "It must allow privileged pods. Defaults to `kube-system`.",
				Optional:            true, Computed: true, Default: stringdefault.StaticString(metav1.NamespaceSystem),
				Validators: []validator.String{tf.Parses(tf.ParseShortName)}, PlanModifiers: replaces,
			},
			"image": schema.StringAttribute{
				MarkdownDescription: "Runs as root, on the host's network, with `/` at `/rootfs` and the systemd and D-Bus sockets.",
				Required:            true, Validators: []validator.String{tf.Parses(tf.ParseImage)},
			},
			"command": schema.ListAttribute{
				MarkdownDescription: "The program and its arguments, passed unchanged: `$(NAME)` is not expanded. " +
					"Replaces the image's `ENTRYPOINT` and `CMD`. At most 64 KiB a word.",
				ElementType: types.StringType, Optional: true, Validators: tf.CommandValidators(),
			},
			"environment": schema.MapAttribute{
				MarkdownDescription: "Variables, passed unchanged. " +
					"They are stored in state and in the DaemonSet; use `environment_secrets` for secrets.",
				ElementType: types.StringType, Optional: true, Validators: tf.EnvironmentValidators(),
			},
			"environment_secrets": schema.ListAttribute{
				MarkdownDescription: "Secrets in the namespace whose keys become variables. " +
					"The provider never reads them, so a new value does not run the hook again.",
				ElementType: types.StringType, Optional: true, Validators: secretNames,
			},
			"triggers": schema.MapAttribute{
				MarkdownDescription: "Any change runs the hook again on every node.", ElementType: types.StringType, Optional: true,
			},
			"node_selector": schema.MapAttribute{
				MarkdownDescription: "Labels that a node must have. " +
					"By default all nodes, whatever their taints, and so control-plane nodes too; never Fargate or Auto Mode nodes.",
				ElementType: types.StringType, Optional: true, Validators: tf.LabelValidators(),
			},
			"max_parallel": schema.StringAttribute{
				MarkdownDescription: "On how many existing nodes the hook runs at once, and so on how many it can fail: " +
					"a count, or a percentage that is rounded down to no less than 1. Defaults to `10%`. Nodes that join do not wait.",
				Optional: true, Computed: true, Default: stringdefault.StaticString(defaultMaxParallel),
				Validators: []validator.String{tf.Parses(parseMaxParallel)},
			},
			"pause_image": schema.StringAttribute{
				MarkdownDescription: "Sleeps without privilege once the hook has succeeded. Defaults to `registry.k8s.io/pause:3.10`.",
				Optional:            true, Computed: true, Default: stringdefault.StaticString("registry.k8s.io/pause:3.10"),
				Validators: []validator.String{tf.Parses(tf.ParseImage)},
			},
			"image_pull_secrets": schema.ListAttribute{
				MarkdownDescription: "Secrets in the namespace for pulling both images. " +
					"The kubelet's own credentials, as for ECR, apply anyway.",
				ElementType: types.StringType, Optional: true, Validators: secretNames,
			},
			"priority_class_name": tf.OptionalText("Such as `system-node-critical`, "+
				"which lets the hook's pod displace another on a full node. By default it displaces none.", tf.ParseObjectName),
			"timeouts": timeouts.Attributes(ctx, timeouts.Opts{
				Create: true, Update: true, CreateDescription: limit, UpdateDescription: limit,
			}),
			"id": schema.StringAttribute{
				MarkdownDescription: "A random value that the DaemonSet carries too, " +
					"so that destroying a replaced resource leaves its successor alone.",
				Computed: true, PlanModifiers: []planmodifier.String{stringplanmodifier.UseStateForUnknown()},
			},
			"ref": tf.ComputedText("`namespace/name@revision`, for a rollout's `wait_for_daemonsets`. " +
				"The pod is Ready only once the hook has succeeded on its node."),
			"failed_nodes": schema.MapAttribute{
				MarkdownDescription: "The nodes where the hook is failing, with the reason for each. " +
					"Refresh fills it, and apply tries those nodes again and shows the log.",
				ElementType: types.StringType, Computed: true,
			},
			"pending_nodes": schema.MapAttribute{
				MarkdownDescription: "The nodes where the hook waits for an apply, as after one that stopped half-way, with the reason for each.",
				ElementType:         types.StringType, Computed: true,
			},
			"notice": tf.ComputedText("Says, in a plan that creates or replaces the hook, that it runs on every selected node. " +
				"Terraform shows no warning for a replacement. Null after a refresh."),
			"cluster": tf.ClusterAttribute(),
		},
	}
}

func (*nodeHook) IdentitySchema(_ context.Context, _ resource.IdentitySchemaRequest, resp *resource.IdentitySchemaResponse) {
	resp.IdentitySchema = tf.ObjectIdentitySchema("hook")
}

func parseHookID(text string) (k8stypes.NamespacedName, error) {
	key, err := tf.ParseDaemonSetRef(text)
	if err != nil {
		return key, fmt.Errorf("%q does not name a hook; write namespace/name with the hook's own name, as in kube-system/nfs", text)
	}
	return key, nil
}

func parseMaxParallel(text string) (*intstr.IntOrString, error) {
	amount, err := tf.ParseAmount(text)
	if err == nil && kube.IsZero(amount) {
		err = errors.New("the hook must be allowed to run on at least 1 node at a time")
	}
	return amount, err
}

func (m nodeHookModel) hook() hook.Hook {
	return hook.Hook{
		Namespace:          m.Namespace.ValueString(),
		Name:               m.Name.ValueString(),
		Image:              tf.Parsed(tf.ParseImage, m.Image.ValueString()),
		Command:            tf.ElementsOf(m.Command),
		Environment:        tf.StringsOf(m.Environment),
		EnvironmentSecrets: tf.ElementsOf(m.EnvironmentSecrets),
		Triggers:           tf.StringsOf(m.Triggers),
		NodeSelector:       tf.StringsOf(m.NodeSelector),
		PauseImage:         tf.Parsed(tf.ParseImage, m.PauseImage.ValueString()),
		PullSecrets:        tf.ElementsOf(m.ImagePullSecrets),
		PriorityClass:      m.PriorityClassName.ValueString(),
	}
}

// show takes over what differs in the cluster, and keeps the user's spelling of the rest.
func (m *nodeHookModel) show(installed hook.Hook) {
	text := func(value *types.String, recorded, found string) {
		if recorded != found {
			*value = tf.StringOrNull(found)
		}
	}
	list := func(value *types.List, found []string) {
		if !slices.Equal(tf.ElementsOf(*value), found) {
			*value = tf.StringList(found)
		}
	}
	entries := func(value *types.Map, found map[string]string) {
		if !maps.Equal(tf.StringsOf(*value), found) {
			*value = tf.StringMap(found)
		}
	}
	recorded := m.hook()
	text(&m.Image, recorded.Image, installed.Image)
	text(&m.PauseImage, recorded.PauseImage, installed.PauseImage)
	text(&m.PriorityClassName, recorded.PriorityClass, installed.PriorityClass)
	list(&m.Command, installed.Command)
	list(&m.EnvironmentSecrets, installed.EnvironmentSecrets)
	list(&m.ImagePullSecrets, installed.PullSecrets)
	entries(&m.Environment, installed.Environment)
	entries(&m.NodeSelector, installed.NodeSelector)
}
