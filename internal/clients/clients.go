// Package clients builds the provider's connections on first use, and tells apart a
// configuration that is not known yet, a cluster that does not exist, and one that does
// not answer.
package clients

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/check"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

var (
	// ErrUnknown means that the provider block depends on values known only after apply.
	ErrUnknown = wait.Problem{
		Code: "provider_unknown", Object: "The provider block", Cause: "depends on values that are not known yet",
		Remedy: "Apply the resources that it depends on first.",
	}
	// ErrNotConfigured means that the provider block names no cluster.
	ErrNotConfigured = wait.Problem{
		Code:   "provider_not_configured",
		Object: "The provider", Cause: "has no connection to a cluster, and never falls back to localhost or ~/.kube/config",
		Remedy: "Set eks.cluster_name, kubernetes.config_path or kubernetes.host in the provider block, or KUBE_CONFIG_PATH.",
	}
	// ErrNoCluster means that EKS has no such cluster: it is not created yet, or deleted.
	ErrNoCluster = errors.New("EKS has no such cluster")
)

// Settings is the provider block, with its environment variables applied.
type Settings struct {
	Kubernetes kube.Settings
	// EKSCluster, when set, replaces all of Kubernetes but the block's ProxyURL.
	EKSCluster string
	AWS        cloud.Config
	Prometheus []check.Server
	QPS        float32
	Burst      int
	// AllowTeardown names clusters, and node groups as cluster/group.
	AllowTeardown []string
	// AllowAWSOnlyTeardown names the clusters that may be torn down while they live and their API server is out of reach.
	AllowAWSOnlyTeardown []string
	// AcceptFailures holds the record ids in KUBECYCLE_ACCEPT_FAILURE.
	AcceptFailures []string

	KubernetesUnknown    bool
	AWSUnknown           bool
	AllowTeardownUnknown bool
}

// Clients is what the provider hands to every resource. Each configured run has its own.
type Clients struct {
	Settings
	// Created is the set of guards, sweeps and CNI migrations that this run has created. Under create_before_destroy
	// a replacement looks like a destroy, and this tells them apart with no need of the cluster.
	Created sync.Map
	// Guards holds the groups that this run's group guards name, and those that they leave.
	Guards Guards
	// Unplanned holds the group guards that were refreshed, and not planned yet. A tainted one is planned as new, and stays.
	Unplanned sync.Map
	// GuardRefreshed tells a plan from the second one at apply, which follows no refresh.
	GuardRefreshed atomic.Bool
	// Refreshed hands what a refresh found to the plan that follows it, whose warnings then need
	// no second list of the nodes.
	Refreshed sync.Map

	limiter flowcontrol.RateLimiter
	// place is the region or the API server of the last connection.
	place atomic.Pointer[string]

	mu  sync.Mutex
	aws *cloud.Client
}

// New makes no call and reads no file.
func New(settings Settings) *Clients {
	return &Clients{Settings: settings, limiter: flowcontrol.NewTokenBucketRateLimiter(settings.QPS, settings.Burst)}
}

// TeardownAllowed reports whether this run may tear down a cluster, or a cluster/group.
func (c *Clients) TeardownAllowed(name string) bool { return slices.Contains(c.AllowTeardown, name) }

// ClusterName tells this provider's cluster from those of its aliases. It is empty while nothing is known of it.
func (c *Clients) ClusterName() string {
	name := cmp.Or(c.EKSCluster, c.Kubernetes.Block.Context)
	if place := c.place.Load(); place != nil {
		return strings.TrimPrefix(name+" at "+*place, " at ")
	}
	return name
}

// Cloud returns the AWS client.
func (c *Clients) Cloud(ctx context.Context) (*cloud.Client, error) {
	if c.AWSUnknown {
		return nil, ErrUnknown
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	var err error
	if c.aws == nil {
		c.aws, err = cloud.NewClient(ctx, c.AWS)
	}
	return c.aws, err
}

// Signals is how a roll in this cluster reaches the user's alarms and queries.
func (c *Clients) Signals(cluster *Cluster) check.Signals {
	readAlarm := func(ctx context.Context, nameOrARN string) (check.Alarm, error) {
		client, err := c.Cloud(ctx)
		if err != nil {
			return check.Alarm{}, err
		}
		alarm, err := client.Alarm(ctx, nameOrARN)
		return check.Alarm(alarm), err
	}
	return check.Signals{Kube: cluster.Client, Alarm: readAlarm, Servers: c.Prometheus}
}

// Cluster is a connection that has answered, and the cluster that answered.
type Cluster struct {
	*kube.Client
	Identity Identity
	// Expiring is set when the connection's token cannot be renewed, and will not outlast a long run.
	Expiring wait.Problems
}

// Connect reaches the cluster. It keeps nothing between calls, since one apply may create
// or replace the cluster. OutOfReach tells a cluster that does not answer from settings that are wrong.
func (c *Clients) Connect(ctx context.Context) (*Cluster, error) {
	var (
		cluster Cluster
		config  *rest.Config
		err     error
	)
	switch {
	case c.KubernetesUnknown:
		err = ErrUnknown
	case c.EKSCluster != "":
		config, cluster.Identity, err = c.fromEKS(ctx)
	case c.Kubernetes.IsSet():
		config, err = c.Kubernetes.REST()
	default:
		err = ErrNotConfigured
	}
	if err != nil {
		return nil, err
	}
	if c.EKSCluster == "" {
		c.place.Store(new(kube.Address(config.Host)))
	}
	if strings.HasPrefix(config.BearerToken, cloud.TokenPrefix) && config.BearerTokenFile == "" {
		cluster.Expiring = wait.Problems{{
			Code: "static_eks_token", Object: "The provider's Kubernetes token", Cause: "is an EKS token, which expires 15 minutes after it was made",
			Remedy: `Replace the kubernetes settings with eks = { cluster_name = "..." }, which renews its tokens.`,
		}}
	}
	config.RateLimiter = c.limiter
	if cluster.Client, err = kube.NewClient(config); err != nil {
		return nil, err
	}
	if cluster.Identity.UID, err = cluster.ClusterUID(ctx); err != nil {
		return nil, err
	}
	return &cluster, nil
}

const noEndpoint wait.Code = "cluster_no_endpoint"

// DoesWithout reports a cluster that is out of reach, in a run that may tear it down all the same.
func (c *Clients) DoesWithout(ctx context.Context, err error) bool {
	switch {
	case !OutOfReach(err), !c.TearsDownCluster():
		return false
	case c.EKSCluster == "", slices.Contains(c.AllowAWSOnlyTeardown, c.EKSCluster): // without EKS, only a guard can tell whether it lives
		return true
	}
	client, err := c.Cloud(ctx)
	if err != nil {
		return false
	}
	cluster, err := client.Cluster(ctx, c.EKSCluster)
	return err == nil && !cloud.Lives(cluster)
}

// TearsDownCluster reports whether allow_teardown names a whole cluster that may be the provider's.
func (c *Clients) TearsDownCluster() bool {
	if c.EKSCluster != "" {
		return c.TeardownAllowed(c.EKSCluster)
	}
	return slices.ContainsFunc(c.AllowTeardown, func(entry string) bool { return !strings.Contains(entry, "/") })
}

// OutOfReach reports an error of Connect that says nothing against the provider's settings.
func OutOfReach(err error) bool { return kube.OutOfReach(err) || wait.Explain(err).Has(noEndpoint) }

func (c *Clients) fromEKS(ctx context.Context) (*rest.Config, Identity, error) {
	client, err := c.Cloud(ctx)
	if err != nil {
		return nil, Identity{}, err
	}
	c.place.Store(&client.Region)
	cluster, err := client.Cluster(ctx, c.EKSCluster)
	if err != nil {
		return nil, Identity{}, err
	}
	if cluster == nil {
		return nil, Identity{}, fmt.Errorf("%w: %w", ErrNoCluster, wait.Problem{
			Code: "cluster_missing", Object: "EKS cluster " + c.EKSCluster, Cause: "does not exist in " + client.Region,
			Remedy: "Check eks.cluster_name, the region and the account. If this configuration creates the cluster, add it to depends_on.",
		})
	}
	if aws.ToString(cluster.Endpoint) == "" || cluster.CertificateAuthority == nil {
		return nil, Identity{}, wait.Problem{
			Code:   noEndpoint,
			Object: "EKS cluster " + c.EKSCluster, Cause: fmt.Sprintf("is %s and has no endpoint", cluster.Status),
			Remedy: "Run again when it is ACTIVE.",
		}
	}
	config, err := kube.Config{
		Host: *cluster.Endpoint, CACertificate: aws.ToString(cluster.CertificateAuthority.Data), ProxyURL: c.Kubernetes.Block.ProxyURL,
	}.REST()
	if err != nil {
		return nil, Identity{}, err
	}
	config.Wrap(withEKSTokens(client, c.EKSCluster))
	return config, EKSIdentity(cluster), nil
}

// withEKSTokens mints a token when the last one is old, or was refused.
func withEKSTokens(client *cloud.Client, cluster string) transport.WrapperFunc {
	return transport.ResettableTokenSourceWrapTransport(transport.NewCachedTokenSource(client.TokenSource(cluster)))
}
