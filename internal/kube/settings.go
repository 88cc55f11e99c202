package kube

import (
	"cmp"
	"net"
	"net/url"
	"strings"

	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Settings are what the provider block says, and what the KUBE_ variables say. The variables may be left over from work on
// another cluster. So they only fill in what the block lacks, and credentials go only to the server that they came with.
type Settings struct{ Block, Variables Config }

// IsSet reports whether they name a cluster at all.
func (s Settings) IsSet() bool { return s.Block.namesCluster() || s.Variables.namesCluster() }

func (c Config) namesCluster() bool { return c.Host != "" || len(c.ConfigPaths) > 0 }

// REST resolves the settings.
func (s Settings) REST() (*rest.Config, error) {
	merged, err := s.merge()
	if err != nil {
		return nil, err
	}
	return merged.REST()
}

func (s Settings) merge() (Config, error) {
	block, variables := s.Block, s.Variables
	choice := block.filledFrom(variables, true)
	ours, err := block.inspect(choice)
	if err != nil {
		return Config{}, err
	}
	if ours.server == "" {
		return block.filledFrom(variables, ours.credentials), nil
	}
	if !ours.paired && block.ContextAuthInfo+block.ContextCluster == "" && variables.ContextAuthInfo+variables.ContextCluster != "" {
		return Config{}, wrongServer("KUBE_CTX_AUTH_INFO or KUBE_CTX_CLUSTER", "picks a user and a cluster that no context of the kubeconfig pairs",
			"Unset the variable, or set config_context_auth_info and config_context_cluster in the provider block.")
	}

	theirs, err := variables.inspect(choice)
	if err != nil && !ours.credentials && len(block.ConfigPaths) == 0 {
		return Config{}, err
	}
	if block.Host == "" && variables.Host != "" {
		if !choice.leadsTo(variables.Host, ours.server) {
			return Config{}, wrongServer("KUBE_HOST", "is not "+Address(ours.server)+", the server in the kubeconfig of the provider block",
				"Unset KUBE_HOST. For a tunnel to that server, set host in the block, beside its config_path.")
		}
		return block.filledFrom(variables, ours.credentials), nil
	}
	chosen := variables.Host == "" && len(block.ConfigPaths) == 0 && block.Context+block.ContextAuthInfo != ""
	if err == nil && (theirs.server == "" || chosen || choice.leadsTo(ours.server, theirs.server)) {
		return block.filledFrom(variables, ours.credentials), nil
	}
	if !ours.credentials && theirs.credentials {
		return Config{}, wrongServer("The provider block", "has no credentials for "+Address(ours.server)+
			", and those of the KUBE_ variables are for "+Address(theirs.server),
			"Give the block credentials, or unset KUBE_HOST, KUBE_CONFIG_PATH and KUBE_CONFIG_PATHS. "+
				"For a tunnel, set config_path in the block, beside its host.")
	}
	return block.filledFrom(variables.withoutCluster(len(block.ConfigPaths) > 0), true), nil
}

func wrongServer(object, cause, remedy string) error {
	return wait.Problem{Code: "credentials_of_another_server", Object: object, Cause: cause, Remedy: remedy}
}

// source is what the block or the variables give by themselves.
type source struct {
	server      string
	credentials bool
	// paired is false for a kubeconfig's user that its contexts give only to other servers.
	paired bool
}

// inspect reads c's own kubeconfigs, with the context, user and cluster of choice.
func (c Config) inspect(choice Config) (source, error) {
	found := source{server: c.Host, credentials: c.hasCredentials(), paired: true}
	if _, err := c.overrides(); err != nil || len(c.ConfigPaths) == 0 {
		return found, err
	}
	files, _, err := c.load()
	if err != nil {
		return found, err
	}
	context := cmp.Or(files.Contexts[cmp.Or(choice.Context, files.CurrentContext)], clientcmdapi.NewContext())
	serverOf := func(cluster string) string { return cmp.Or(files.Clusters[cluster], clientcmdapi.NewCluster()).Server }
	server, name := serverOf(cmp.Or(choice.ContextCluster, context.Cluster)), cmp.Or(choice.ContextAuthInfo, context.AuthInfo)
	found.server = cmp.Or(c.Host, server)
	if user := files.AuthInfos[name]; user != nil {
		found.credentials = found.credentials || user.Token+user.TokenFile+user.Username+user.ClientCertificate != "" ||
			len(user.ClientCertificateData) > 0 || user.Exec != nil || user.AuthProvider != nil
	}
	for _, context := range files.Contexts {
		if context.AuthInfo == name {
			if found.paired = serverOf(context.Cluster) == server; found.paired {
				break
			}
		}
	}
	return found, nil
}

func (c Config) hasCredentials() bool {
	return c.Token+c.Username+c.Password+c.ClientCertificate+c.ClientKey != "" || c.Exec != nil
}

// leadsTo reports whether a connection to host reaches server: by its address, or through a tunnel that must show its certificate.
func (c Config) leadsTo(host, server string) bool {
	name, _, _ := net.SplitHostPort(Address(server))
	verified := !c.insecure() && name != "" && net.ParseIP(name) == nil && strings.EqualFold(c.TLSServerName, name)
	return verified || Address(host) == Address(server)
}

// Address is a server's name, port and path, the same however they were typed. It leaves out a password.
func Address(server string) string {
	if !strings.Contains(server, "://") {
		server = "https://" + server
	}
	parsed, err := url.Parse(server)
	if err != nil {
		return "an address that is not valid"
	}
	return net.JoinHostPort(strings.ToLower(parsed.Hostname()), cmp.Or(parsed.Port(), "443")) + strings.TrimRight(parsed.Path, "/")
}

// withoutCluster drops what belongs to the cluster that the variables name.
func (c Config) withoutCluster(keepContext bool) Config {
	kept := Config{ProxyURL: c.ProxyURL}
	if c.Host == "" {
		kept = kept.withTransportFrom(c)
	}
	if keepContext {
		kept.Context, kept.ContextAuthInfo, kept.ContextCluster = c.Context, c.ContextAuthInfo, c.ContextCluster
	}
	return kept
}

// withTransportFrom takes how to verify the server as a whole, so that no variable turns off a check that the block asks for.
func (c Config) withTransportFrom(variables Config) Config {
	c.ProxyURL, c.TLSServerName = cmp.Or(c.ProxyURL, variables.ProxyURL), cmp.Or(c.TLSServerName, variables.TLSServerName)
	if c.CACertificate == "" && !c.insecure() {
		c.CACertificate, c.Insecure = variables.CACertificate, cmp.Or(c.Insecure, variables.Insecure)
	}
	return c
}

func (c Config) filledFrom(variables Config, ownCredentials bool) Config {
	c = c.withTransportFrom(variables)
	c.Host, c.Context = cmp.Or(c.Host, variables.Host), cmp.Or(c.Context, variables.Context)
	c.ContextAuthInfo, c.ContextCluster = cmp.Or(c.ContextAuthInfo, variables.ContextAuthInfo), cmp.Or(c.ContextCluster, variables.ContextCluster)
	if len(c.ConfigPaths) == 0 {
		c.ConfigPaths, c.withoutFileUser = variables.ConfigPaths, ownCredentials
	}
	// The secret half of a pair is often kept out of the block.
	if !ownCredentials || c.Username+c.Password != "" {
		c.Username, c.Password = cmp.Or(c.Username, variables.Username), cmp.Or(c.Password, variables.Password)
	}
	if !ownCredentials || c.ClientCertificate+c.ClientKey != "" {
		c.ClientCertificate, c.ClientKey = cmp.Or(c.ClientCertificate, variables.ClientCertificate), cmp.Or(c.ClientKey, variables.ClientKey)
	}
	if !ownCredentials {
		c.Token = variables.Token
	}
	return c
}
