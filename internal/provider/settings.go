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
	AllowTeardown types.List    `tfsdk:"allow_teardown"`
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
		AutoScaling string `tfsdk:"autoscaling"`
		EC2         string `tfsdk:"ec2"`
		EKS         string `tfsdk:"eks"`
		ELB         string `tfsdk:"elb"`
		ELBv2       string `tfsdk:"elbv2"`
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

	settings.AWS = aws.config(diags)
	if settings.EKSCluster = strings.TrimSpace(eks.ClusterName); settings.EKSCluster != "" {
		settings.Kubernetes.ProxyURL = strings.TrimSpace(eks.ProxyURL)
	} else {
		settings.Kubernetes = kubernetes.config(diags)
	}

	var allowed []string
	if !model.AllowTeardown.IsNull() {
		diags.Append(model.AllowTeardown.ElementsAs(ctx, &allowed, true)...)
	}
	for _, name := range append(allowed, strings.Split(os.Getenv("KUBECYCLE_ALLOW_TEARDOWN"), ",")...) {
		if name = strings.TrimSpace(name); name != "" {
			settings.AllowTeardown = append(settings.AllowTeardown, name)
		}
	}
	settings.AcceptFailures = strings.FieldsFunc(strings.ToLower(os.Getenv("KUBECYCLE_ACCEPT_FAILURE")), func(r rune) bool {
		return r == ',' || unicode.IsSpace(r)
	})
	return settings
}

func (m kubernetesModel) config(diags *diag.Diagnostics) kube.Config {
	orVariable := func(value, variable string) string {
		return strings.TrimSpace(cmp.Or(value, os.Getenv(variable)))
	}
	config := kube.Config{
		Context:           orVariable(m.Context, "KUBE_CTX"),
		ContextAuthInfo:   orVariable(m.ContextAuthInfo, "KUBE_CTX_AUTH_INFO"),
		ContextCluster:    orVariable(m.ContextCluster, "KUBE_CTX_CLUSTER"),
		Host:              orVariable(m.Host, "KUBE_HOST"),
		TLSServerName:     orVariable(m.TLSServerName, "KUBE_TLS_SERVER_NAME"),
		CACertificate:     orVariable(m.CACertificate, "KUBE_CLUSTER_CA_CERT_DATA"),
		ProxyURL:          orVariable(m.ProxyURL, "KUBE_PROXY_URL"),
		Token:             orVariable(m.Token, "KUBE_TOKEN"),
		Username:          orVariable(m.Username, "KUBE_USER"),
		Password:          cmp.Or(m.Password, os.Getenv("KUBE_PASSWORD")),
		ClientCertificate: orVariable(m.ClientCertificate, "KUBE_CLIENT_CERT_DATA"),
		ClientKey:         orVariable(m.ClientKey, "KUBE_CLIENT_KEY_DATA"),
		Exec:              (*kube.Exec)(m.Exec),
	}
	switch path := orVariable(m.ConfigPath, "KUBE_CONFIG_PATH"); {
	case len(m.ConfigPaths) > 0:
		config.ConfigPaths = m.ConfigPaths
	case path != "":
		config.ConfigPaths = []string{path}
	default:
		config.ConfigPaths = filepath.SplitList(os.Getenv("KUBE_CONFIG_PATHS"))
	}
	if m.Insecure != nil {
		config.Insecure = *m.Insecure
	} else if value := orVariable("", "KUBE_INSECURE"); value != "" {
		var err error
		if config.Insecure, err = strconv.ParseBool(value); err != nil {
			diags.AddError("Invalid KUBE_INSECURE", "KUBE_INSECURE must be true or false.")
		}
	}
	return config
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
