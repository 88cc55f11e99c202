package lab

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/flowcontrol"
)

// Options vary a control plane. The zero value is today's Kubernetes on loopback.
type Options struct {
	// Kubernetes is the environment under .tools that holds the Kubernetes servers.
	Kubernetes string
	// ForBenchmarks gives it the etcd of its release, and lets it look at its nodes only as often as it does by default.
	ForBenchmarks bool
	// Host is the address that the API server listens on.
	Host string
	// PodRange gives each node a part of it, and lets pods reach the API server with the tokens of their service accounts.
	PodRange string
}

// ControlPlane is etcd, kube-apiserver, kube-controller-manager and kube-scheduler as plain processes.
type ControlPlane struct {
	Credentials
	Dir string
	URL string
	// API is an administrator's client that no gateway stands in front of.
	API *API
	// Controllers carries all of kube-controller-manager's requests.
	Controllers *Gateway

	options       Options
	processes     map[string]*Process
	apiServerArgs []string
}

// StartControlPlane returns once the controllers work.
func StartControlPlane(ctx context.Context, options Options) (*ControlPlane, error) {
	dir, err := os.MkdirTemp("", "kubecycle-lab-")
	if err != nil {
		return nil, err
	}
	options.Kubernetes, options.Host = cmp.Or(options.Kubernetes, "env"), cmp.Or(options.Host, privateLoopback())
	plane := &ControlPlane{Dir: dir, options: options, processes: map[string]*Process{}}
	if err := plane.start(ctx); err != nil {
		plane.Stop()
		return nil, err
	}
	return plane, nil
}

func (p *ControlPlane) start(ctx context.Context) error {
	host := p.options.Host
	ports, err := freePorts(host, 3)
	if err != nil {
		return err
	}
	etcd, peer := "http://"+host+":"+ports[0], "http://"+host+":"+ports[1]
	p.URL = "https://" + host + ":" + ports[2]
	if p.Credentials, err = newCredentials(host); err != nil {
		return err
	}
	certificate, key, tokens := p.path("tls.crt"), p.path("tls.key"), p.path("tokens.csv")
	if err := errors.Join(
		os.WriteFile(certificate, p.Certificate, 0o600), os.WriteFile(key, p.Key, 0o600), os.WriteFile(tokens, p.tokenFile(), 0o600),
	); err != nil {
		return err
	}
	if p.API, err = newAPI(p.REST(p.URL, Admin)); err != nil {
		return err
	}
	if p.Controllers, err = p.NewGateway(); err != nil {
		return err
	}
	direct, throughGateway := p.path("kubeconfig"), p.path("controllers.kubeconfig")
	if err := errors.Join(p.WriteKubeconfig(direct, p.URL, Admin), p.WriteKubeconfig(throughGateway, p.Controllers.URL, Admin)); err != nil {
		return err
	}

	etcdFrom, monitorPeriod := "env", "500ms"
	if p.options.ForBenchmarks {
		etcdFrom, monitorPeriod = "etcd", "5s"
	}
	if err := p.run(etcdFrom, "etcd", "--data-dir="+p.path("etcd"), "--unsafe-no-fsync",
		"--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer); err != nil {
		return err
	}
	p.apiServerArgs = []string{
		"--etcd-servers=" + etcd, "--bind-address=" + host, "--advertise-address=" + host, "--secure-port=" + ports[2],
		"--service-cluster-ip-range=10.96.0.0/16",
		"--tls-cert-file=" + certificate, "--tls-private-key-file=" + key, "--client-ca-file=" + certificate,
		"--token-auth-file=" + tokens, "--authorization-mode=RBAC", "--allow-privileged",
		"--service-account-issuer=lab", "--service-account-key-file=" + key, "--service-account-signing-key-file=" + key,
		"--kubelet-preferred-address-types=InternalIP",
	}
	// Simulated nodes send no heartbeats.
	managerArgs := []string{
		"--kubeconfig=" + throughGateway, "--node-monitor-grace-period=24h", "--node-startup-grace-period=24h", "--node-monitor-period=" + monitorPeriod,
	}
	if p.options.PodRange == "" {
		p.apiServerArgs = append(p.apiServerArgs, "--endpoint-reconciler-type=none", "--disable-admission-plugins=ServiceAccount")
	} else {
		managerArgs = append(managerArgs, "--allocate-node-cidrs", "--cluster-cidr="+p.options.PodRange, "--root-ca-file="+certificate)
	}
	if err := p.StartAPIServer(ctx); err != nil {
		return err
	}
	common := []string{"--secure-port=0", "--leader-elect=false", "--kube-api-qps=500", "--kube-api-burst=1000"}
	err = errors.Join(
		p.run(p.options.Kubernetes, "kube-scheduler", slices.Concat(common, []string{"--kubeconfig=" + direct})...),
		p.run(p.options.Kubernetes, "kube-controller-manager", slices.Concat(common, managerArgs)...))
	if err != nil {
		return err
	}
	return p.await(ctx, func(ctx context.Context) error {
		_, err := p.API.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}

// StartAPIServer starts the API server, also again after KillAPIServer.
func (p *ControlPlane) StartAPIServer(ctx context.Context) error {
	if err := p.run(p.options.Kubernetes, "kube-apiserver", p.apiServerArgs...); err != nil {
		return err
	}
	return p.await(ctx, func(ctx context.Context) error {
		return p.API.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	})
}

// KillAPIServer is a crash of the API server alone.
func (p *ControlPlane) KillAPIServer() { p.processes["kube-apiserver"].Kill() }

// Stop ends every process and removes every file.
func (p *ControlPlane) Stop() {
	for _, process := range p.processes {
		process.Kill()
	}
	if p.Controllers != nil {
		p.Controllers.Close()
	}
	_ = os.RemoveAll(p.Dir)
}

// Kubeconfig is the path of an administrator's kubeconfig.
func (p *ControlPlane) Kubeconfig() string { return p.path("kubeconfig") }

// REST connects a user, with no rate limit, to the API server or to a gateway in front of it.
func (p *ControlPlane) REST(url string, user User) *rest.Config {
	return &rest.Config{
		Host: url, BearerToken: p.Tokens[user], TLSClientConfig: rest.TLSClientConfig{CAData: p.Certificate},
		RateLimiter: flowcontrol.NewFakeAlwaysRateLimiter(), WarningHandler: rest.NoWarnings{},
	}
}

// WriteKubeconfig is REST as a file.
func (p *ControlPlane) WriteKubeconfig(path, url string, user User) error {
	return clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: "lab",
		Contexts:       map[string]*clientcmdapi.Context{"lab": {Cluster: "lab", AuthInfo: string(user)}},
		Clusters:       map[string]*clientcmdapi.Cluster{"lab": {Server: url, CertificateAuthorityData: p.Certificate}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{string(user): {Token: p.Tokens[user]}},
	}, path)
}

func (p *ControlPlane) path(name string) string { return filepath.Join(p.Dir, name) }

func (p *ControlPlane) run(environment, name string, args ...string) error {
	path, err := Tool(environment, name)
	if err != nil {
		return err
	}
	cmd := exec.Command(path, args...)
	cmd.Env = append(Environment(), "GOGC=400", "MOTO_EC2_LOAD_DEFAULT_AMIS=false")
	process, err := StartProcess(cmd, p.path(name+".log"))
	if err == nil {
		p.processes[name] = process
	}
	return err
}

// Environment is the base of every child's environment. It inherits nothing, so no real
// credential, kubeconfig or proxy is in reach, and AWS points at a closed loopback port.
func Environment() []string {
	return []string{
		"AWS_EC2_METADATA_DISABLED=true", "CHECKPOINT_DISABLE=1", "AWS_ENDPOINT_URL=http://127.0.0.1:1",
		"AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
	}
}
