package nodes

import (
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
)

func inPlaceAttribute() schema.Attribute {
	return schema.SingleNestedAttribute{
		MarkdownDescription: "For the method `in_place`: what to run as root on each drained node's host, for up to `gate_timeout`. " +
			"A change to it marks no node out of date. See the guide [Upgrade nodes in place](../guides/in-place.md).",
		Optional: true,
		Attributes: map[string]schema.Attribute{
			"image": schema.StringAttribute{
				MarkdownDescription: "An image with `sh` and `chroot`. Its files are copied to the host, and are the command's working directory.",
				Required:            true, Validators: []validator.String{tf.Parses(tf.ParseImage)},
			},
			"command": schema.ListAttribute{
				MarkdownDescription: "The program and its arguments, passed unchanged. A path such as `/migrate.sh` names the image's file, " +
					"and a bare name such as `sh` the host's program.",
				ElementType: types.StringType, Required: true, Validators: tf.CommandValidators(),
			},
			"environment": schema.MapAttribute{
				MarkdownDescription: "Variables, passed unchanged, beside `NODE_NAME`. They are stored in state and in a pod: keep secrets out.",
				ElementType:         types.StringType, Optional: true, Validators: tf.EnvironmentValidators(),
			},
			"reboot": tf.OptionalFlag("Reboots the host once the command has succeeded. Defaults to `false`."),
			"set_labels": schema.MapAttribute{
				MarkdownDescription: "Labels for the Node, once the command has succeeded.",
				ElementType:         types.StringType, Optional: true, Validators: tf.LabelValidators(),
			},
			"image_pull_secrets": tf.SecretNames("Secrets in `kube-system` to pull the image with."),
		},
	}
}

// commandOf leaves out whatever is unknown.
func commandOf(inPlace types.Object) *rollout.Command {
	if inPlace.IsNull() || inPlace.IsUnknown() {
		return nil
	}
	f := tf.Fields{Object: inPlace}
	return &rollout.Command{
		Image: tf.Parsed(tf.ParseImage, f.Text("image").ValueString()), Words: f.Texts("command"), Environment: f.TextMap("environment"),
		Reboot: f.Flag("reboot").ValueBool(), PullSecrets: f.SecretNames("image_pull_secrets"), SetLabels: f.TextMap("set_labels"),
	}
}
