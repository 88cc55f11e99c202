package nodes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-validators/int32validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/maintenance"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
)

const (
	mostInOrder = 100
	mostWindows = 100
)

// orderArguments say in what order the nodes go, and when.
type orderArguments struct {
	Order             types.List   `tfsdk:"order"`
	TopologyKey       types.String `tfsdk:"topology_key"`
	MaxParallelGroups types.Int32  `tfsdk:"max_parallel_groups"`
	Windows           types.List   `tfsdk:"windows"`
}

func orderAttributes() map[string]schema.Attribute {
	return map[string]schema.Attribute{
		"order": schema.ListAttribute{
			MarkdownDescription: fmt.Sprintf("Up to %d label selectors. The nodes of each are finished before those of the next begin, "+
				"and the other nodes go last. The control plane goes before all.", mostInOrder),
			ElementType: types.StringType, Optional: true, Validators: []validator.List{
				listvalidator.SizeAtMost(mostInOrder), listvalidator.NoNullValues(), listvalidator.ValueStringsAre(tf.Parses(tf.ParseSelector)),
			},
		},
		"topology_key": tf.OptionalText("A node label, such as `topology.kubernetes.io/zone`. Within each entry of `order`, "+
			"the nodes with one value are finished before those with the next begin. Nodes that lack it go last.", parseLabelKey),
		"max_parallel_groups": schema.Int32Attribute{
			MarkdownDescription: "How many Auto Scaling groups or NodePools are rolled at once, each with its own canary, `max_surge` and " +
				"`max_unavailable`. The first canary goes alone. The other methods treat all nodes as one group. Defaults to `1`.",
			Optional: true, Validators: []validator.Int32{int32validator.AtLeast(1)},
		},
		"windows": schema.ListNestedAttribute{
			MarkdownDescription: fmt.Sprintf("Up to %d maintenance windows. While none is open, a run starts no node, finishes those under way, "+
				"and succeeds with a warning that gives the next opening. Defaults to any time.", mostWindows),
			Optional: true, Validators: []validator.List{listvalidator.SizeAtMost(mostWindows), listvalidator.NoNullValues()},
			NestedObject: schema.NestedAttributeObject{Validators: tf.Requires("start", "duration"), Attributes: map[string]schema.Attribute{
				"start":     tf.OptionalText("Required. When it opens: a cron line of five fields, such as `0 22 * * MON-THU`.", maintenance.ParseStart),
				"duration":  tf.OptionalText("Required. How long it stays open, such as `6h`.", parseWindowLength),
				"time_zone": tf.OptionalText("The IANA name of the zone that `start` is in. Defaults to `UTC`.", maintenance.ParseZone),
			}},
		},
	}
}

func parseLabelKey(text string) (string, error) {
	return tf.Checked("a label key", validation.IsQualifiedName)(strings.TrimSpace(text))
}

func parseWindowLength(text string) (time.Duration, error) {
	length, err := tf.ParseDuration(text)
	if err == nil && length == 0 {
		err = errors.New("a window of no length is never open")
	}
	return length, err
}

// mayHaveWindows is true also while they are unknown.
func (a orderArguments) mayHaveWindows() bool {
	return a.Windows.IsUnknown() || len(a.Windows.Elements()) > 0
}

// addTo leaves out whatever is unknown.
func (a orderArguments) addTo(ctx context.Context, spec *rollout.Spec) {
	spec.TopologyKey = tf.Parsed(parseLabelKey, a.TopologyKey.ValueString())
	spec.MaxParallelGroups = int(a.MaxParallelGroups.ValueInt32())
	for _, element := range a.Order.Elements() {
		selector := labels.Nothing()
		if text, _ := element.(types.String); !text.IsUnknown() {
			selector = tf.Parsed(tf.ParseSelector, text.ValueString())
		}
		spec.Order = append(spec.Order, selector)
	}
	for _, f := range tf.FieldsOfEach(a.Windows) {
		if start, err := maintenance.ParseStart(f.Text("start").ValueString()); err == nil && tf.Known(ctx, f.Object) {
			spec.Windows = append(spec.Windows, maintenance.Window{
				Start: start, Duration: tf.Parsed(parseWindowLength, f.Text("duration").ValueString()),
				Zone: cmp.Or(tf.Parsed(maintenance.ParseZone, f.Text("time_zone").ValueString()), time.UTC),
			})
		}
	}
}
