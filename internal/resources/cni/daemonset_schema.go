package cni

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework-validators/mapvalidator"
	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/mapplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringdefault"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
)

var (
	parseStrategy = tf.OneOf(appsv1.OnDeleteDaemonSetStrategyType, appsv1.RollingUpdateDaemonSetStrategyType)
	parseEnvName  = tf.Checked("the name of an environment variable", validation.IsRelaxedEnvVarName)
	variantType   = types.ObjectType{AttrTypes: map[string]attr.Type{"daemonset": types.StringType, "socket_path": types.StringType}}
	envType       = types.MapType{ElemType: types.StringType}
)

func (*cniDaemonSet) Schema(ctx context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	replaces := []planmodifier.String{stringplanmodifier.RequiresReplace()}
	resp.Schema = schema.Schema{
		MarkdownDescription: "Adopts a DaemonSet that kops, EKS or Helm installed, and owns only the fields named here. " +
			"It works for any DaemonSet. While nodes of another runtime exist, " +
			"they get a variant of it with their own socket, and no healthy pod restarts. " +
			"Destroying the resource, or removing an argument, leaves the DaemonSet as it is.",
		Attributes: map[string]schema.Attribute{
			"name": schema.StringAttribute{
				MarkdownDescription: "The DaemonSet's name.",
				Required:            true, PlanModifiers: replaces, Validators: []validator.String{tf.Parses(tf.ParseObjectName)},
			},
			"namespace": schema.StringAttribute{
				MarkdownDescription: "Its namespace. Defaults to `kube-system`.",
				Optional:            true, Computed: true, Default: stringdefault.StaticString(metav1.NamespaceSystem),
				PlanModifiers: replaces, Validators: []validator.String{tf.Parses(tf.ParseShortName)},
			},
			"update_strategy": schema.StringAttribute{
				MarkdownDescription: "`OnDelete`, the default, restarts no pod. " +
					"Under `RollingUpdate` Kubernetes replaces stale pods, and apply waits for that.",
				Optional: true, Computed: true,
				Default:    stringdefault.StaticString(string(appsv1.OnDeleteDaemonSetStrategyType)),
				Validators: []validator.String{tf.Parses(parseStrategy)},
			},
			"max_unavailable": tf.OptionalText("For `RollingUpdate`: a count or a percentage. "+
				"Unset, the DaemonSet keeps its own.", tf.ParseAmount),
			"max_surge": tf.OptionalText("For `RollingUpdate`, in place of `max_unavailable`: a count or a percentage. "+
				"It cannot work for pods that hold a host port.", tf.ParseAmount),
			"container_runtime": tf.OptionalText("What new nodes run: `docker`, `containerd` or `cri-o`. "+
				"The host side of the CRI socket's mount follows it. "+
				"`docker.sock` and directories are reported, never changed. Unset, mounts are left alone.", cri.ParseRuntime),
			"sockets": schema.MapAttribute{
				MarkdownDescription: "Socket paths on the host by runtime, which override `default_sockets`. k3s, RKE2, k0s and MicroK8s need one.",
				ElementType:         types.StringType, Optional: true,
				Validators: []validator.Map{
					mapvalidator.KeysAre(tf.Parses(cri.ParseRuntime)), mapvalidator.ValueStringsAre(tf.Parses(cri.ParseSocket)),
					mapvalidator.AlsoRequires(path.MatchRoot("container_runtime")),
				},
			},
			"images": schema.MapAttribute{
				MarkdownDescription: "Images by container or init container.",
				ElementType:         types.StringType, Optional: true,
				Validators: []validator.Map{
					mapvalidator.KeysAre(tf.Parses(tf.ParseShortName)), mapvalidator.ValueStringsAre(tf.Parses(tf.ParseImage)),
				},
			},
			"env": schema.MapAttribute{
				MarkdownDescription: "Environment variables by container or init container. Other variables stay. " +
					"The values are stored in state.",
				ElementType: envType, Optional: true,
				Validators: []validator.Map{
					mapvalidator.KeysAre(tf.Parses(tf.ParseShortName)),
					mapvalidator.ValueMapsAre(mapvalidator.KeysAre(tf.Parses(parseEnvName))),
				},
			},
			"timeouts": tf.ApplyTimeouts(ctx, cniTimeout),

			"id":          tf.ComputedText("`namespace/name`."),
			"socket_path": tf.ComputedText("The host path of the CRI socket that the DaemonSet mounts; null if it mounts none."),
			"node_label": tf.ComputedText("The key of the node label that puts a node under a variant. " +
				"Have the launch template of nodes that stay on the old runtime set it to that runtime, " +
				"or they get the wrong socket until the next apply. " +
				"Never set it on nodes of `container_runtime`."),
			"ref": tf.ComputedText("`namespace/name@revision`, covering the variants. A rollout that lists it runs after this resource, " +
				"and is triggered whenever the pod template changes."),
			"default_sockets": schema.MapAttribute{
				MarkdownDescription: "Each runtime's socket where `sockets` names none: " +
					"the one that the DaemonSet came with, else the stock path.",
				ElementType: types.StringType, Computed: true,
				PlanModifiers: []planmodifier.Map{mapplanmodifier.UseStateForUnknown()},
			},
			"variants": schema.MapNestedAttribute{
				MarkdownDescription: "The DaemonSets that serve nodes of other runtimes, by runtime.",
				Computed:            true,
				NestedObject: schema.NestedAttributeObject{Attributes: map[string]schema.Attribute{
					"daemonset": tf.ComputedText("The variant's name."), "socket_path": tf.ComputedText("The socket that it mounts."),
				}},
			},
			"stale_nodes": schema.ListAttribute{
				MarkdownDescription: "The nodes whose pod is older than its template.",
				ElementType:         types.StringType, Computed: true,
			},
			"pending_changes": schema.MapAttribute{
				MarkdownDescription: "What the next apply fixes, by object: " +
					"a late node of the old runtime, an unfinished hand-over, a variant that is no longer needed.",
				ElementType: types.StringType, Computed: true,
			},
			"cluster": tf.ClusterAttribute(),
		},
	}
}

func (*cniDaemonSet) IdentitySchema(_ context.Context, _ resource.IdentitySchemaRequest, resp *resource.IdentitySchemaResponse) {
	resp.IdentitySchema = tf.ObjectIdentitySchema("DaemonSet")
}

func (*cniDaemonSet) ValidateConfig(ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse) {
	var m cniModel
	if resp.Diagnostics.Append(req.Config.Get(ctx, &m)...); resp.Diagnostics.HasError() {
		return
	}
	spec := m.spec()
	for name, amount := range map[string]types.String{"max_unavailable": m.MaxUnavailable, "max_surge": m.MaxSurge} {
		if tf.Known(ctx, amount, m.UpdateStrategy) && !amount.IsNull() && spec.Strategy != appsv1.RollingUpdateDaemonSetStrategyType {
			resp.Diagnostics.AddAttributeError(path.Root(name), "Invalid "+name,
				name+` has no effect under OnDelete. Remove it, or set update_strategy = "RollingUpdate".`)
		}
	}
	if spec.MaxSurge != nil && spec.MaxUnavailable != nil && kube.IsZero(spec.MaxSurge) == kube.IsZero(spec.MaxUnavailable) {
		resp.Diagnostics.AddAttributeError(path.Root("max_surge"), "Invalid max_surge",
			"Kubernetes wants exactly one of max_surge and max_unavailable above zero. Set only one.")
	}
	if len(spec.Sockets) < len(tf.StringsOf(m.Sockets)) {
		resp.Diagnostics.AddAttributeError(path.Root("sockets"), "Invalid sockets", "Two keys name the same runtime. Keep one.")
	}
}
