package nodes

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
)

type rolloutCriteria struct {
	DaemonSets          types.List   `tfsdk:"daemonsets"`
	LaunchTemplateDrift types.Bool   `tfsdk:"launch_template_drift"`
	ImageDrift          types.Bool   `tfsdk:"image_drift"`
	NodeClaimDrift      types.Bool   `tfsdk:"node_claim_drift"`
	OSImage             types.String `tfsdk:"os_image"`
	KubeletVersion      types.String `tfsdk:"kubelet_version"`
	Matching            types.String `tfsdk:"matching"`
	CreatedBefore       types.String `tfsdk:"created_before"`
}

type rolloutModel struct {
	rollState
	rolloutCriteria
}

// NewRollout returns kubecycle_node_rollout.
func NewRollout() resource.Resource {
	return &roll[rolloutModel]{
		name: "_node_rollout",
		description: "Renews every selected node that is out of date by any of the given criteria. " +
			"A node with the annotation `kops.k8s.io/needs-update` also counts, unless the method is `in_place`, `restart_pods` or `annotate`.",
		criteria: rolloutAttributes(),
	}
}

func rolloutAttributes() map[string]schema.Attribute {
	return map[string]schema.Attribute{
		"daemonsets": daemonSetRefs("A stale pod of one of these DaemonSets marks its node out of date. " +
			"They must also be Ready on each replacement."),
		"launch_template_drift": tf.OptionalFlag("Marks a node out of date if its group now launches from " +
			"another launch template or launch configuration, or from a version whose launch data differs."),
		"image_drift": tf.OptionalFlag("Marks a node out of date if its AMI is not the one that its group would launch now, " +
			"also where the launch template names it by `resolve:ssm:`."),
		"node_claim_drift": tf.OptionalFlag("Marks a node out of date if Karpenter calls its NodeClaim `Drifted`, as after a change of the AMI " +
			"in its EC2NodeClass. The roll then covers only Karpenter's nodes. To roll in the apply that makes the change, put that in `triggers`."),
		"os_image": tf.OptionalText("A regular expression that the node's OS image must match, "+
			"such as `^Amazon Linux 2023`.", parsePattern),
		"kubelet_version": tf.OptionalText("The kubelet versions to accept, "+
			"such as `>= 1.33`. "+constraintSyntax, cri.ParseConstraint),
		"matching": tf.OptionalText("Marks a node out of date if it matches this label selector, such as `patch-level != 2026-12`. "+
			"With `in_place`, use `in_place.set_labels` so that a renewed node no longer matches.", tf.ParseSelector),
		"created_before": tf.OptionalText("Marks a node out of date if it joined, or was last renewed by `in_place`, before this RFC 3339 time. "+
			"Use it to force one roll: the replacements join later, so they stay.", parseTime),
	}
}

func (c rolloutCriteria) values() []attr.Value {
	return []attr.Value{c.DaemonSets, c.LaunchTemplateDrift, c.ImageDrift, c.NodeClaimDrift, c.OSImage, c.KubeletVersion, c.Matching, c.CreatedBefore}
}

func (c rolloutCriteria) list() selection.Criteria {
	var list selection.Criteria
	if keys := daemonSetKeys(c.DaemonSets); len(keys) > 0 {
		list = append(list, selection.StalePods{DaemonSets: keys})
	}
	if c.LaunchTemplateDrift.ValueBool() {
		list = append(list, selection.TemplateDrift{})
	}
	if c.ImageDrift.ValueBool() {
		list = append(list, selection.ImageDrift{})
	}
	if c.NodeClaimDrift.ValueBool() {
		list = append(list, selection.NodeClaimDrift{})
	}
	if pattern, err := parsePattern(c.OSImage.ValueString()); err == nil {
		list = append(list, selection.OSImage{Want: pattern})
	}
	if constraint, err := cri.ParseConstraint(c.KubeletVersion.ValueString()); err == nil {
		list = append(list, selection.KubeletVersion{Want: constraint})
	}
	if selector, err := tf.ParseSelector(c.Matching.ValueString()); err == nil {
		list = append(list, selection.Matching{Selector: selector})
	}
	if cutoff, err := parseTime(c.CreatedBefore.ValueString()); err == nil {
		list = append(list, selection.CreatedBefore{Cutoff: cutoff})
	}
	return list
}

// parsePattern drops the line end that a heredoc or a file brings, since no OS image has one.
func parsePattern(text string) (*regexp.Regexp, error) {
	if text = strings.Trim(text, "\r\n"); text == "" {
		return nil, errors.New("an empty pattern matches every node; remove the argument")
	}
	return regexp.Compile(text)
}

func parseTime(text string) (time.Time, error) {
	moment, err := time.Parse(time.RFC3339, strings.ToUpper(strings.TrimSpace(text)))
	if err != nil {
		return moment, fmt.Errorf(`%q is not a time with a zone; write it as in "2026-12-01T00:00:00Z"`, text)
	}
	return moment, nil
}
