package hooks

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/hook"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
)

const defaultBootTimeout = 15 * time.Minute

type bootHook struct{}

// NewBootHook is data.kubecycle_boot_hook.
func NewBootHook() datasource.DataSource { return bootHook{} }

type bootHookModel struct {
	Name        types.String `tfsdk:"name"`
	Image       types.String `tfsdk:"image"`
	Command     types.List   `tfsdk:"command"`
	Environment types.Map    `tfsdk:"environment"`
	Runtime     types.String `tfsdk:"runtime"`
	Before      types.List   `tfsdk:"before"`
	Requires    types.List   `tfsdk:"requires"`
	Required    types.Bool   `tfsdk:"required"`
	Timeout     types.String `tfsdk:"timeout"`
	Script      types.String `tfsdk:"script"`
	SystemdUnit types.String `tfsdk:"systemd_unit"`
	UnitName    types.String `tfsdk:"unit_name"`
}

func (bootHook) Metadata(_ context.Context, req datasource.MetadataRequest, resp *datasource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_boot_hook"
}

func (bootHook) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	unitNames := []validator.List{listvalidator.NoNullValues(), listvalidator.ValueStringsAre(tf.Parses(parseUnitName))}
	resp.Schema = schema.Schema{
		MarkdownDescription: "Renders a systemd unit that runs a hook at every boot, before the kubelet, " +
			"with the same result under Docker and containerd. " +
			"It needs no cluster. " +
			"For work that can wait for the kubelet, `kubecycle_node_hook` also reaches existing nodes and reports failures.",
		Attributes: map[string]schema.Attribute{
			"name": schema.StringAttribute{
				MarkdownDescription: "Names the unit and the container: up to 40 lower-case letters, digits and hyphens.",
				Required:            true, Validators: []validator.String{tf.Parses(parseHookName)},
			},
			"image": schema.StringAttribute{
				MarkdownDescription: "Runs privileged, as the image's user, on the host's network, " +
					"with `/` at `/rootfs` and the systemd and D-Bus sockets. " +
					"It is pulled unless the host has it, without the kubelet's registry credentials. " +
					"Unset, `command` runs on the host itself.",
				Optional: true, Validators: []validator.String{tf.Parses(tf.ParseImage)},
			},
			"command": schema.ListAttribute{
				MarkdownDescription: "The program and its arguments, passed unchanged. Replaces the image's `ENTRYPOINT` and `CMD`.",
				ElementType:         types.StringType, Optional: true, Validators: tf.CommandValidators(),
			},
			"environment": schema.MapAttribute{
				MarkdownDescription: "Variables, passed unchanged. " +
					"They appear in state, in `script` and `systemd_unit`, and so in user data: keep secrets out.",
				ElementType: types.StringType, Optional: true, Validators: tf.EnvironmentValidators(),
			},
			"runtime": schema.StringAttribute{
				MarkdownDescription: "`docker`, `containerd`, or the default `auto`: " +
					"Docker on a host where it is enabled or running, else containerd.",
				Optional: true, Validators: []validator.String{tf.Parses(parseBootRuntime)},
			},
			"before": schema.ListAttribute{
				MarkdownDescription: "Units that start only after the hook. Defaults to `[\"kubelet.service\"]`. " +
					"A name without a type is a service.",
				ElementType: types.StringType, Optional: true, Validators: unitNames,
			},
			"requires": schema.ListAttribute{
				MarkdownDescription: "Units that must have started before the hook does. " +
					"The runtime and the network are waited for anyway.",
				ElementType: types.StringType, Optional: true, Validators: unitNames,
			},
			"required": schema.BoolAttribute{
				MarkdownDescription: "Whether a failure keeps the units in `before` from starting, so that the node does not join. " +
					"Defaults to `true`.",
				Optional: true,
			},
			"timeout": schema.StringAttribute{
				MarkdownDescription: "How long the pull and the hook may take together. Defaults to `15m`.",
				Optional:            true, Validators: []validator.String{tf.Parses(tf.ParseTimeout)},
			},
			"script": schema.StringAttribute{
				MarkdownDescription: "A shell script for user data that installs the unit, starts it, and fails if it fails. " +
					"At most 16 KiB.",
				Computed: true,
			},
			"systemd_unit": schema.StringAttribute{MarkdownDescription: "The unit alone, which needs no other file.", Computed: true},
			"unit_name":    schema.StringAttribute{MarkdownDescription: "`kubecycle-hook-<name>.service`.", Computed: true},
		},
	}
}

// ValidateConfig finds at validate what rendering would find, once every argument is known.
func (bootHook) ValidateConfig(ctx context.Context, req datasource.ValidateConfigRequest, resp *datasource.ValidateConfigResponse) {
	var model bootHookModel
	if resp.Diagnostics.Append(req.Config.Get(ctx, &model)...); resp.Diagnostics.HasError() || !req.Config.Raw.IsFullyKnown() {
		return
	}
	if boot := model.boot(); boot.Image != "" || model.Image.IsNull() { // a bad image has its own error
		_, _, err := boot.Render()
		tf.Failed(&resp.Diagnostics, "Invalid boot hook", err)
	}
}

func (bootHook) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	var model bootHookModel
	if resp.Diagnostics.Append(req.Config.Get(ctx, &model)...); resp.Diagnostics.HasError() {
		return
	}
	boot := model.boot()
	unit, script, err := boot.Render()
	if tf.Failed(&resp.Diagnostics, "Invalid boot hook", err) {
		return
	}
	model.Script, model.SystemdUnit, model.UnitName = types.StringValue(script), types.StringValue(unit), types.StringValue(boot.UnitName())
	resp.Diagnostics.Append(resp.State.Set(ctx, model)...)
}

func (m bootHookModel) boot() hook.Boot {
	boot := hook.Boot{
		Name: m.Name.ValueString(), Image: tf.Parsed(tf.ParseImage, m.Image.ValueString()),
		Command: tf.ElementsOf(m.Command), Environment: tf.StringsOf(m.Environment),
		Runtime:  tf.Parsed(parseBootRuntime, m.Runtime.ValueString()),
		Before:   unitNamesOf(m.Before),
		Requires: unitNamesOf(m.Requires),
		Required: m.Required.IsNull() || m.Required.ValueBool(),
		Timeout:  cmp.Or(tf.Parsed(tf.ParseTimeout, m.Timeout.ValueString()), defaultBootTimeout),
	}
	if m.Before.IsNull() {
		boot.Before = []string{"kubelet.service"}
	}
	return boot
}

func unitNamesOf(list types.List) []string {
	var names []string
	for _, text := range tf.ElementsOf(list) {
		if name, err := parseUnitName(text); err == nil {
			names = append(names, name)
		}
	}
	return names
}

func parseBootRuntime(text string) (cri.Runtime, error) {
	runtime, err := tf.OneOf("auto", cri.Docker, cri.Containerd)(text)
	if runtime == "auto" {
		return "", nil
	}
	return runtime, err
}

var (
	systemdUnitName  = regexp.MustCompile(`^([\w:.@-]|\\x[0-9a-f]{2}){1,200}$`)
	systemdUnitTypes = []string{
		".service", ".socket", ".target", ".mount", ".automount", ".swap", ".device", ".path", ".timer", ".slice", ".scope",
	}
)

// parseUnitName adds .service as systemctl does; in a unit file, systemd would ignore the bare name.
func parseUnitName(text string) (string, error) {
	name := strings.TrimSpace(text)
	if !systemdUnitName.MatchString(name) {
		return "", fmt.Errorf("%q is not the name of one systemd unit, such as kubelet.service", text)
	}
	if !slices.Contains(systemdUnitTypes, path.Ext(name)) {
		name += ".service"
	}
	return name, nil
}
