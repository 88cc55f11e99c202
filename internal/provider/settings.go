package provider

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"unicode"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-framework/types/basetypes"
	"github.com/mitchellh/go-homedir"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/clients"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
)

type providerModel struct {
	Kubernetes    types.Object  `tfsdk:"kubernetes"`
	EKS           types.Object  `tfsdk:"eks"`
	AWS           types.Object  `tfsdk:"aws"`
	Prometheus    types.List    `tfsdk:"prometheus"`
	AllowTeardown types.List    `tfsdk:"allow_teardown"`
	AllowAWSOnly  types.List    `tfsdk:"allow_aws_only_teardown"`
	QPS           types.Float32 `tfsdk:"qps"`
	BurstLimit    types.Int32   `tfsdk:"burst_limit"`
}

type kubernetesModel struct {
	ConfigPath        string   `tfsdk:"config_path"`
	ConfigPaths       []string `tfsdk:"config_paths"`
	Context           string   `tfsdk:"config_context"`
	ContextAuthInfo   string   `tfsdk:"config_context_auth_info"`
	ContextCluster    string   `tfsdk:"config_context_cluster"`
	Host              string   `tfsdk:"host"`
	TLSServerName     string   `tfsdk:"tls_server_name"`
	CACertificate     string   `tfsdk:"cluster_ca_certificate"`
	ProxyURL          string   `tfsdk:"proxy_url"`
	Token             string   `tfsdk:"token"`
	Username          string   `tfsdk:"username"`
	Password          string   `tfsdk:"password"`
	ClientCertificate string   `tfsdk:"client_certificate"`
	ClientKey         string   `tfsdk:"client_key"`
	Insecure          *bool    `tfsdk:"insecure"`
	Exec              *struct {
		APIVersion string            `tfsdk:"api_version"`
		Command    string            `tfsdk:"command"`
		Args       []string          `tfsdk:"args"`
		Env        map[string]string `tfsdk:"env"`
	} `tfsdk:"exec"`
}

type eksModel struct {
	ClusterName string `tfsdk:"cluster_name"`
	ProxyURL    string `tfsdk:"proxy_url"`
}

type roleModel struct {
	ARN         string `tfsdk:"role_arn"`
	SessionName string `tfsdk:"session_name"`
	Duration    string `tfsdk:"duration"`
}

type awsModel struct {
	Region                 string   `tfsdk:"region"`
	Profile                string   `tfsdk:"profile"`
	AccessKey              string   `tfsdk:"access_key"`
	SecretKey              string   `tfsdk:"secret_key"`
	Token                  string   `tfsdk:"token"`
	SharedConfigFiles      []string `tfsdk:"shared_config_files"`
	SharedCredentialsFiles []string `tfsdk:"shared_credentials_files"`
	MaxRetries             *int     `tfsdk:"max_retries"`
	AssumeRole             *struct {
		roleModel
		ExternalID string `tfsdk:"external_id"`
	} `tfsdk:"assume_role"`
	WebIdentity *struct {
		roleModel
		Token     string `tfsdk:"web_identity_token"`
		TokenFile string `tfsdk:"web_identity_token_file"`
	} `tfsdk:"assume_role_with_web_identity"`
	Endpoints struct {
		APIGateway  string `tfsdk:"apigateway"`
		AutoScaling string `tfsdk:"autoscaling"`
		CloudWatch  string `tfsdk:"cloudwatch"`
		EC2         string `tfsdk:"ec2"`
		EKS         string `tfsdk:"eks"`
		ELB         string `tfsdk:"elb"`
		ELBv2       string `tfsdk:"elbv2"`
		IAM         string `tfsdk:"iam"`
		STS         string `tfsdk:"sts"`
	} `tfsdk:"endpoints"`
}

// readSettings decodes each part on its own, so that an unknown cluster does not hold up AWS.
func readSettings(ctx context.Context, config tfsdk.Config, diags *diag.Diagnostics) clients.Settings {
	var (
		model      providerModel
		kubernetes kubernetesModel
		eks        eksModel
		aws        awsModel
	)
	diags.Append(config.Get(ctx, &model)...)
	settings := clients.Settings{
		KubernetesUnknown:    !tf.Known(ctx, model.Kubernetes, model.EKS),
		AWSUnknown:           !tf.Known(ctx, model.AWS),
		AllowTeardownUnknown: !tf.Known(ctx, model.AllowTeardown),
		QPS:                  cmp.Or(model.QPS.ValueFloat32(), kube.DefaultQPS),
		Burst:                int(cmp.Or(model.BurstLimit.ValueInt32(), kube.DefaultBurst)),
	}
	lenient := basetypes.ObjectAsOptions{UnhandledNullAsEmpty: true, UnhandledUnknownAsEmpty: true}
	diags.Append(model.Kubernetes.As(ctx, &kubernetes, lenient)...)
	diags.Append(model.EKS.As(ctx, &eks, lenient)...)
	diags.Append(model.AWS.As(ctx, &aws, lenient)...)

	settings.AWS, settings.Prometheus = aws.config(diags), prometheusServers(ctx, model.Prometheus, diags)
	if settings.EKSCluster = strings.TrimSpace(eks.ClusterName); settings.EKSCluster != "" {
		settings.Kubernetes.Block.ProxyURL = strings.TrimSpace(eks.ProxyURL)
	} else {
		settings.Kubernetes = kube.Settings{Block: kubernetes.config(), Variables: kubernetesVariables(diags)}
	}

	settings.AllowTeardown = namesIn(model.AllowTeardown, "KUBECYCLE_ALLOW_TEARDOWN")
	settings.AllowAWSOnlyTeardown = namesIn(model.AllowAWSOnly, "KUBECYCLE_ALLOW_AWS_ONLY_TEARDOWN")
	settings.AcceptFailures = strings.FieldsFunc(strings.ToLower(os.Getenv("KUBECYCLE_ACCEPT_FAILURE")), func(r rune) bool {
		return r == ',' || unicode.IsSpace(r)
	})
	return settings
}

func (m kubernetesModel) config() kube.Config {
	trim := strings.TrimSpace
	config := kube.Config{
		ConfigPaths: m.ConfigPaths, Context: trim(m.Context), ContextAuthInfo: trim(m.ContextAuthInfo), ContextCluster: trim(m.ContextCluster),
		Host: trim(m.Host), TLSServerName: trim(m.TLSServerName), CACertificate: trim(m.CACertificate), ProxyURL: trim(m.ProxyURL),
		Insecure: m.Insecure, Token: trim(m.Token), Username: trim(m.Username), Password: m.Password,
		ClientCertificate: trim(m.ClientCertificate), ClientKey: trim(m.ClientKey), Exec: (*kube.Exec)(m.Exec),
	}
	if path := trim(m.ConfigPath); path != "" {
		config.ConfigPaths = []string{path}
	}
	return config
}

func kubernetesVariables(diags *diag.Diagnostics) kube.Config {
	m := kubernetesModel{
		ConfigPath: os.Getenv("KUBE_CONFIG_PATH"), ConfigPaths: filepath.SplitList(os.Getenv("KUBE_CONFIG_PATHS")),
		Context: os.Getenv("KUBE_CTX"), ContextAuthInfo: os.Getenv("KUBE_CTX_AUTH_INFO"), ContextCluster: os.Getenv("KUBE_CTX_CLUSTER"),
		Host: os.Getenv("KUBE_HOST"), TLSServerName: os.Getenv("KUBE_TLS_SERVER_NAME"), ProxyURL: os.Getenv("KUBE_PROXY_URL"),
		CACertificate: os.Getenv("KUBE_CLUSTER_CA_CERT_DATA"), Token: os.Getenv("KUBE_TOKEN"),
		Username: os.Getenv("KUBE_USER"), Password: os.Getenv("KUBE_PASSWORD"),
		ClientCertificate: os.Getenv("KUBE_CLIENT_CERT_DATA"), ClientKey: os.Getenv("KUBE_CLIENT_KEY_DATA"),
	}
	if value := strings.TrimSpace(os.Getenv("KUBE_INSECURE")); value != "" {
		insecure, err := strconv.ParseBool(value)
		if err != nil {
			diags.AddError("Invalid KUBE_INSECURE", "KUBE_INSECURE must be true or false.")
		}
		m.Insecure = &insecure
	}
	return m.config()
}

func (m awsModel) config(diags *diag.Diagnostics) cloud.Config {
	expand := func(paths []string) []string {
		for i, path := range paths {
			var err error
			if paths[i], err = homedir.Expand(strings.TrimSpace(path)); err != nil {
				diags.AddError("Invalid path in the aws settings", path+": "+err.Error())
			}
		}
		return paths
	}
	config := cloud.Config{
		Region:                 strings.ToLower(strings.TrimSpace(m.Region)),
		Profile:                strings.TrimSpace(m.Profile),
		AccessKey:              strings.TrimSpace(m.AccessKey),
		SecretKey:              strings.TrimSpace(m.SecretKey),
		Token:                  strings.TrimSpace(m.Token),
		SharedConfigFiles:      expand(m.SharedConfigFiles),
		SharedCredentialsFiles: expand(m.SharedCredentialsFiles),
		MaxRetries:             m.MaxRetries,
		Endpoints:              cloud.Endpoints(m.Endpoints),
	}
	if role := m.AssumeRole; role != nil {
		config.AssumeRole = new(role.role())
		config.AssumeRole.ExternalID = role.ExternalID
	}
	if web := m.WebIdentity; web != nil {
		config.WebIdentity = &cloud.WebIdentity{
			Role: web.role(), Token: strings.TrimSpace(web.Token), TokenFile: expand([]string{web.TokenFile})[0],
		}
	}
	return config
}

func (m roleModel) role() cloud.Role {
	duration, _ := tf.ParseDuration(m.Duration) // validated; unset leaves the SDK's default
	return cloud.Role{ARN: strings.TrimSpace(m.ARN), SessionName: m.SessionName, Duration: duration}
}

// namesIn joins an argument's known entries with those of a comma-separated variable.
func namesIn(argument types.List, variable string) []string {
	var names []string
	for _, name := range append(tf.ElementsOf(argument), strings.Split(os.Getenv(variable), ",")...) {
		if name = strings.TrimSpace(name); name != "" {
			names = append(names, name)
		}
	}
	return names
}
