package resources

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

// objectIdentity is the resource identity of what lives in a namespace.
type objectIdentity struct {
	Name      types.String `tfsdk:"name"`
	Namespace types.String `tfsdk:"namespace"`
}

func (i objectIdentity) key() k8stypes.NamespacedName {
	return k8stypes.NamespacedName{Namespace: i.Namespace.ValueString(), Name: i.Name.ValueString()}
}

func objectIdentitySchema(kind string) identityschema.Schema {
	return identityschema.Schema{Attributes: map[string]identityschema.Attribute{
		"name":      identityschema.StringAttribute{Description: "The " + kind + "'s name.", RequiredForImport: true},
		"namespace": identityschema.StringAttribute{Description: "Its namespace. Defaults to `kube-system`.", OptionalForImport: true},
	}}
}

// importObject takes the id namespace/name, or the identity. Read fills in the rest, and knows an import by its null id.
func importObject(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse, parse func(string) (k8stypes.NamespacedName, error)) {
	id := req.ID
	if id == "" {
		var identity objectIdentity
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
	resp.Diagnostics.Append(resp.Identity.Set(ctx, objectIdentity{Name: types.StringValue(key.Name), Namespace: types.StringValue(key.Namespace)})...)
}
