package nodes

import (
	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
)

const constraintSyntax = "A condition compares as many components as it names, so `<= 1.33` admits 1.33.5, " +
	"and suffixes such as `-eks-abc123` are ignored."

const runtimeVersionDescription = "The versions of that runtime to accept, such as `>= 2.0, != 2.2.3`. " + constraintSyntax

type migrationModel struct {
	rollState
	Runtime        types.String `tfsdk:"runtime"`
	RuntimeVersion types.String `tfsdk:"runtime_version"`
}

// NewRuntimeMigration returns kubecycle_node_runtime_migration.
func NewRuntimeMigration() resource.Resource {
	return &roll[migrationModel]{
		name: "_node_runtime_migration",
		description: "Renews every selected node that does not run the wanted container runtime. " +
			"A node with the annotation `kops.k8s.io/needs-update` is renewed too, unless the method is `in_place` or `annotate`.",
		criteria: map[string]schema.Attribute{
			"runtime": schema.StringAttribute{
				MarkdownDescription: "The runtime that every node should run: `docker`, `containerd` or `cri-o`.",
				Required:            true, Validators: []validator.String{tf.Parses(cri.ParseRuntime)},
			},
			"runtime_version": tf.OptionalText(runtimeVersionDescription, cri.ParseConstraint),
		},
	}
}

func (m migrationModel) values() []attr.Value { return []attr.Value{m.Runtime, m.RuntimeVersion} }

func (m migrationModel) list() selection.Criteria {
	want, err := cri.ParseRuntime(m.Runtime.ValueString())
	if err != nil {
		return nil
	}
	return selection.Criteria{selection.Runtime{Want: want, Version: tf.Parsed(cri.ParseConstraint, m.RuntimeVersion.ValueString())}}
}
