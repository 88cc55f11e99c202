package nodes

import (
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/method"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/method/inplace"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
)

func inPlaceAttribute() schema.Attribute {
	return schema.SingleNestedAttribute{
		MarkdownDescription: "For the method `in_place`: what to run as root on each drained node's host, for up to `gate_timeout`. " +
			"A change to it marks no node out of date. See the guide [Upgrading nodes in place](../guides/in-place.md).",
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
func commandOf(inPlace types.Object) inplace.Command {
	f := tf.Fields{Object: inPlace}
	return inplace.Command{
		Image: tf.Parsed(tf.ParseImage, f.Text("image").ValueString()), Words: f.Texts("command"), Environment: f.TextMap("environment"),
		Reboot: f.Flag("reboot").ValueBool(), PullSecrets: f.SecretNames("image_pull_secrets"), SetLabels: f.TextMap("set_labels"),
	}
}

func validateInPlace(kind method.Kind, inPlace types.Object, options rollout.Options, invalid func(name, detail string)) {
	command := commandOf(inPlace)
	switch size := len(command.Quoted()); {
	case !kind.RunsCommand && !inPlace.IsNull() && !inPlace.IsUnknown():
		invalid("in_place", `Only method = "in_place" runs it. Remove it, or change the method.`)
	case !kind.RunsCommand:
	case inPlace.IsNull():
		invalid("method", "in_place needs the argument in_place, with an image and a command.")
	case options.FollowsGroups():
		invalid("method", "No command changes what an instance was launched from. Remove launch_template_drift and image_drift.")
	case size > inplace.LongestCommand:
		invalid("in_place", fmt.Sprintf("Its command and environment take %d bytes once quoted, and the limit is %d. Move text into the image.",
			size, inplace.LongestCommand))
	}
}
