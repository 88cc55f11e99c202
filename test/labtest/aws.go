package labtest

import (
	"context"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
)

// NewWithAWS is New with an empty AWS account.
func NewWithAWS(t *testing.T) *Cluster {
	t.Helper()
	c := New(t)
	c.Must(c.StartAWS(t.Context()))
	return c
}

// StartAWS also connects Cloud.
func (c *Cluster) StartAWS(ctx context.Context) error {
	if err := c.Cluster.StartAWS(ctx); err != nil {
		return err
	}
	c.Cloud = c.NewCloud()
	return nil
}

// NewCloud is Cloud as another run of the provider has it.
func (c *Cluster) NewCloud() *cloud.Client { return c.cloudAs(lab.ProviderKey) }

// Onlooker lets a test use the provider's code to look at AWS, with calls that are neither recorded nor refused.
func (c *Cluster) Onlooker() *cloud.Client { return c.cloudAs(awsproxy.InsideKey) }

// CloudConfig leads every service to the proxy.
func (c *Cluster) CloudConfig(key string) cloud.Config {
	url := c.AWS.URL
	return cloud.Config{
		Region: awsproxy.Region, AccessKey: key, SecretKey: "lab",
		Endpoints: cloud.Endpoints{APIGateway: url, AutoScaling: url, CloudWatch: url, EC2: url, EKS: url, ELB: url, ELBv2: url, IAM: url, STS: url},
	}
}

func (c *Cluster) cloudAs(key string) *cloud.Client {
	client, err := cloud.NewClient(c.T.Context(), c.CloudConfig(key))
	c.Must(err)
	return client
}

// OnlyReading holds the provider to the policy for plans while it runs.
func (c *Cluster) OnlyReading(run func()) {
	c.T.Helper()
	c.Must(c.AWS.Policies.Allow(filepath.Join(lab.Permissions(), "iam-plan.json")))
	defer func() { c.Must(c.GrantPolicies()) }()
	run()
}

// requireNoDenial fails the test also when the provider went on without the action.
func (c *Cluster) requireNoDenial() {
	if c.AWS != nil {
		denied := slices.DeleteFunc(c.AWS.Policies.TakeDenied(), func(action string) bool { return slices.Contains(c.mayBeDenied, action) })
		require.Empty(c.T, denied, "the IAM policies lack these actions")
	}
}
