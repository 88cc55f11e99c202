package tf

import (
	"cmp"
	"context"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/identityschema"
	"github.com/hashicorp/terraform-plugin-framework/types"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	k8stypes "k8s.io/apimachinery/pkg/types"
)

// ObjectIdentity is the resource identity of what lives in a namespace.
type ObjectIdentity struct {
	Name      types.String `tfsdk:"name"`
	Namespace types.String `tfsdk:"namespace"`
}

// Key names the object.
func (i ObjectIdentity) Key() k8stypes.NamespacedName {
	return k8stypes.NamespacedName{Namespace: i.Namespace.ValueString(), Name: i.Name.ValueString()}
}

// ObjectIdentitySchema is the schema of ObjectIdentity.
func ObjectIdentitySchema(kind string) identityschema.Schema {
	return identityschema.Schema{Attributes: map[string]identityschema.Attribute{
		"name":      identityschema.StringAttribute{Description: "The " + kind + "'s name.", RequiredForImport: true},
		"namespace": identityschema.StringAttribute{Description: "Its namespace. Defaults to `kube-system`.", OptionalForImport: true},
	}}
}

// ImportObject takes the id namespace/name, or the identity. Read fills in the rest, and knows an import by its null id.
func ImportObject(
	ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse,
	parse func(string) (k8stypes.NamespacedName, error),
) {
	id := req.ID
	if id == "" {
		var identity ObjectIdentity
		resp.Diagnostics.Append(req.Identity.Get(ctx, &identity)...)
		id = cmp.Or(identity.Namespace.ValueString(), metav1.NamespaceSystem) + "/" + identity.Name.ValueString()
	}
	key, err := parse(id)
	if err != nil {
		resp.Diagnostics.AddError("Invalid import id", err.Error()+".")
		return
	}
	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root("namespace"), key.Namespace)...)
	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root("name"), key.Name)...)
	identity := ObjectIdentity{Name: types.StringValue(key.Name), Namespace: types.StringValue(key.Namespace)}
	resp.Diagnostics.Append(resp.Identity.Set(ctx, identity)...)
}
