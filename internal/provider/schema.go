package provider

import (
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework-validators/float32validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/int32validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/objectvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
)

func (*kubecycle) Schema(_ context.Context, _ provider.SchemaRequest, resp *provider.SchemaResponse) {
	resp.Schema = schema.Schema{
		MarkdownDescription: "Changes a CNI DaemonSet, replaces nodes and tears EKS clusters down, with every step in the plan.",
		Attributes: map[string]schema.Attribute{
			"kubernetes": kubernetesAttribute(),
			"eks": schema.SingleNestedAttribute{
				MarkdownDescription: "Connects to an EKS cluster by name, in place of `kubernetes` and the `KUBE_` variables. " +
					"The endpoint and certificate authority come from EKS, and tokens are minted and renewed in process.",
				Optional:   true,
				Validators: []validator.Object{objectvalidator.ConflictsWith(path.MatchRoot("kubernetes"))},
				Attributes: map[string]schema.Attribute{
					"cluster_name": required("The cluster's name.", tf.Parses(tf.ParseClusterName)),
					"proxy_url":    secret("An `http`, `https` or `socks5` proxy for requests to the cluster."),
				},
			},
			"aws":        awsAttribute(),
			"prometheus": prometheusAttribute(),
			"allow_teardown": list("The clusters (`prod`) and node groups (`prod/workers`) that this run may tear down. " +
				"Set it for one run only, from a variable or with the comma-separated `KUBECYCLE_ALLOW_TEARDOWN`."),
			"allow_aws_only_teardown": list("The clusters of `allow_teardown` that may be torn down although they are alive and their API server " +
				"is out of reach. Their instances and load balancers are then deleted in AWS, with no drain. " +
				"Variable: the comma-separated `KUBECYCLE_ALLOW_AWS_ONLY_TEARDOWN`."),
			"qps": schema.Float32Attribute{
				MarkdownDescription: fmt.Sprintf("The most requests a second to the API server, over all resources. "+
					"Defaults to `%d`.", kube.DefaultQPS),
				Optional:   true,
				Validators: []validator.Float32{float32validator.AtLeast(1)},
			},
			"burst_limit": schema.Int32Attribute{
				MarkdownDescription: fmt.Sprintf("The most requests in a burst above `qps`. Defaults to `%d`.", kube.DefaultBurst),
				Optional:            true,
				Validators:          []validator.Int32{int32validator.AtLeast(1)},
			},
		},
	}
}

func kubernetesAttribute() schema.Attribute {
	return schema.SingleNestedAttribute{
		MarkdownDescription: "Connects to any cluster, with the names and variables of `hashicorp/helm` 3. " +
			"A variable only fills in what the block lacks. Nothing falls back to localhost, `KUBECONFIG` or `~/.kube/config`.",
		Optional: true,
		Attributes: map[string]schema.Attribute{
			"config_path": text("Path of a kubeconfig. "+
				"Variable: `KUBE_CONFIG_PATH`.", stringvalidator.ConflictsWith(sibling("config_paths"))),
			"config_paths":             list("Paths of kubeconfigs to merge. Variable: `KUBE_CONFIG_PATHS`."),
			"config_context":           text("The kubeconfig's context to use. Variable: `KUBE_CTX`."),
			"config_context_auth_info": text("The kubeconfig's user to use. Variable: `KUBE_CTX_AUTH_INFO`."),
			"config_context_cluster":   text("The kubeconfig's cluster to use. Variable: `KUBE_CTX_CLUSTER`."),
			"host":                     text("The API server's address; `https://` is implied. Variable: `KUBE_HOST`."),
			"tls_server_name":          text("The name to expect in the server's certificate. Variable: `KUBE_TLS_SERVER_NAME`."),
			"cluster_ca_certificate": text("The cluster's certificate authority, as PEM or its base64. " +
				"Variable: `KUBE_CLUSTER_CA_CERT_DATA`."),
			"proxy_url":          secret("An `http`, `https` or `socks5` proxy. Variable: `KUBE_PROXY_URL`."),
			"token":              secret("A bearer token. Variable: `KUBE_TOKEN`."),
			"username":           text("User for basic authentication. Variable: `KUBE_USER`."),
			"password":           secret("Password for basic authentication. Variable: `KUBE_PASSWORD`."),
			"client_certificate": text("A client certificate, as PEM or its base64. Variable: `KUBE_CLIENT_CERT_DATA`."),
			"client_key":         secret("The client certificate's key, as PEM or its base64. Variable: `KUBE_CLIENT_KEY_DATA`."),
			"insecure": schema.BoolAttribute{
				MarkdownDescription: "Skips the check of the server's certificate. Variable: `KUBE_INSECURE`.", Optional: true,
			},
			"exec": nested("A credential plugin, run again whenever its credential expires.", map[string]schema.Attribute{
				"api_version": required("The plugin's API version, such as `client.authentication.k8s.io/v1beta1`."),
				"command":     required("The program to run."),
				"args":        list("Its arguments."),
				"env": schema.MapAttribute{
					MarkdownDescription: "Further environment variables.", ElementType: types.StringType, Optional: true,
					Sensitive: true,
				},
			}),
		},
	}
}

func awsAttribute() schema.Attribute {
	roleARN, sessionName := required("The role's ARN."), text("The session's name.")
	duration := text("How long the session lasts, such as `1h`. It is renewed as needed.", tf.Parses(tf.ParseDuration))
	return nested("AWS settings, with the names of `hashicorp/aws`. "+
		"Whatever is unset comes from the AWS SDK's default chain, `AWS_ENDPOINT_URL` included.",
		map[string]schema.Attribute{
			"region":                   text("The region."),
			"profile":                  text("A profile in the shared files."),
			"access_key":               text("An access key id.", stringvalidator.AlsoRequires(sibling("secret_key"))),
			"secret_key":               secret("Its secret key.", stringvalidator.AlsoRequires(sibling("access_key"))),
			"token":                    secret("Its session token."),
			"shared_config_files":      list("Paths of shared configuration files."),
			"shared_credentials_files": list("Paths of shared credentials files."),
			"max_retries": schema.Int32Attribute{
				MarkdownDescription: fmt.Sprintf("How often a throttled or failed call is repeated. "+
					"Defaults to `%d`.", cloud.DefaultMaxRetries),
				Optional:   true,
				Validators: []validator.Int32{int32validator.AtLeast(0)},
			},
			"assume_role": nested("A role to assume.", map[string]schema.Attribute{
				"role_arn": roleARN, "session_name": sessionName, "duration": duration,
				"external_id": secret("The external id that the role's trust policy asks for."),
			}),
			"assume_role_with_web_identity": nested(
				"A role to assume with an OIDC token, before `assume_role`.", map[string]schema.Attribute{
					"role_arn": roleARN, "session_name": sessionName, "duration": duration,
					"web_identity_token":      secret("The token.", stringvalidator.ExactlyOneOf(sibling("web_identity_token_file"))),
					"web_identity_token_file": text("Path of a file that holds the token."),
				}),
			"endpoints": nested("Addresses of single services.", map[string]schema.Attribute{
				"autoscaling": text("Auto Scaling."), "ec2": text("EC2."), "eks": text("EKS."), "sts": text("STS."),
				"apigateway": text("API Gateway, for the VPC links that hold a load balancer."),
				"cloudwatch": text("CloudWatch, for the alarms of checks."),
				"iam":        text("IAM, for the instance profiles that Karpenter made."),
				"elb":        text("Classic load balancers."), "elbv2": text("Application and network load balancers."),
			}),
		})
}

func text(description string, validators ...validator.String) schema.Attribute {
	return schema.StringAttribute{MarkdownDescription: description, Optional: true, Validators: validators}
}

func secret(description string, validators ...validator.String) schema.Attribute {
	return schema.StringAttribute{MarkdownDescription: description, Optional: true, Sensitive: true, Validators: validators}
}

func required(description string, validators ...validator.String) schema.Attribute {
	return schema.StringAttribute{MarkdownDescription: description, Required: true, Validators: validators}
}

func list(description string) schema.Attribute {
	return schema.ListAttribute{MarkdownDescription: description, ElementType: types.StringType, Optional: true}
}

func nested(description string, attributes map[string]schema.Attribute) schema.Attribute {
	return schema.SingleNestedAttribute{MarkdownDescription: description, Optional: true, Attributes: attributes}
}

func sibling(name string) path.Expression { return path.MatchRelative().AtParent().AtName(name) }
