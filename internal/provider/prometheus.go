package provider

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/check"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
)

func prometheusAttribute() schema.Attribute {
	return schema.ListNestedAttribute{
		MarkdownDescription: "Credentials for the Prometheus servers that checks name by `url`. " +
			"They are given here so that they reach no state and no record, and each is sent only to its own address.",
		Optional: true, Validators: []validator.List{listvalidator.NoNullValues()},
		NestedObject: schema.NestedAttributeObject{Validators: tf.Requires("url"), Attributes: map[string]schema.Attribute{
			"url":            text("Required. The address, as the checks give it."),
			"bearer_token":   secret("A token for the `Authorization` header."),
			"username":       text("For basic authentication."),
			"password":       secret("For basic authentication.", stringvalidator.AlsoRequires(sibling("username"))),
			"ca_certificate": text("The authority to trust in place of the system's, as PEM or its base64."),
			"headers": schema.MapAttribute{
				MarkdownDescription: "Further headers, such as `X-Scope-OrgID`.", ElementType: types.StringType, Optional: true, Sensitive: true,
			},
		}},
	}
}

// prometheusServers gives its errors no path, since Terraform would print the line with its credentials.
func prometheusServers(ctx context.Context, entries types.List, diags *diag.Diagnostics) (servers []check.Server) {
	for i, f := range tf.FieldsOfEach(entries) {
		if !tf.Known(ctx, f.Object) {
			continue
		}
		invalid := func(detail string) { diags.AddError(fmt.Sprintf("Invalid prometheus[%d]", i), detail) }
		trimmed := func(name string) string { return strings.TrimSpace(f.Text(name).ValueString()) }
		server := check.Server{
			BearerToken: trimmed("bearer_token"), Username: trimmed("username"), Password: strings.Trim(f.Text("password").ValueString(), "\r\n"),
			Headers: f.TextMap("headers"),
		}
		for name, value := range server.Headers {
			server.Headers[name] = strings.TrimSpace(value)
		}
		var err error
		if server.URL, err = check.ParseURL(trimmed("url")); err != nil {
			invalid("url: " + err.Error() + ".")
		} else if slices.ContainsFunc(servers, func(other check.Server) bool { return other.URL == server.URL }) {
			invalid("An earlier entry has the same url.")
		}
		if server.BearerToken != "" && server.Username != "" {
			invalid("Set bearer_token or username, not both.")
		}
		if authority := trimmed("ca_certificate"); authority != "" {
			if server.CACertificate, err = kube.ParsePEM(authority); err != nil {
				invalid("ca_certificate " + err.Error() + ".")
			}
		}
		servers = append(servers, server)
	}
	return servers
}
