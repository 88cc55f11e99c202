package cloud_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/fence"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// connect returns a client that assumes a role, and the actions that reached its server. Answer serves all but STS.
func connect(t *testing.T, retries int, answer http.HandlerFunc) (client *cloud.Client, actions func() []string) {
	var mu sync.Mutex
	var seen []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		action := r.FormValue("Action")
		mu.Lock()
		seen = append(seen, action)
		mu.Unlock()
		if action != "AssumeRole" {
			answer(w, r)
			return
		}
		_, _ = fmt.Fprint(w, `<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>a</AccessKeyId>
			<SecretAccessKey>b</SecretAccessKey><SessionToken>c</SessionToken><Expiration>2100-01-01T00:00:00Z</Expiration>
			</Credentials></AssumeRoleResult></AssumeRoleResponse>`)
	}))
	t.Cleanup(server.Close)
	at, none := server.URL, []string{filepath.Join(t.TempDir(), "none")}
	client, err := cloud.NewClient(t.Context(), cloud.Config{
		Region: "us-east-1", AccessKey: "lab", SecretKey: "lab", SharedConfigFiles: none, SharedCredentialsFiles: none,
		MaxRetries: &retries, AssumeRole: &cloud.Role{ARN: "arn:aws:iam::123456789012:role/apply"},
		Endpoints: cloud.Endpoints{AutoScaling: at, EC2: at, EKS: at, ELB: at, ELBv2: at, STS: at},
	})
	require.NoError(t, err)
	return client, func() []string {
		mu.Lock()
		defer mu.Unlock()
		return seen
	}
}

func TestAStaleLeaseRefusesEveryServicesWritesAndNoRead(t *testing.T) {
	client, actions := connect(t, 0, func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, "<Response/>") })
	ctx, name := fence.New(time.Second, time.Now().Add(-time.Minute)).Around(t.Context()), new("a")

	_, addon := client.EKS.DeleteAddon(ctx, &eks.DeleteAddonInput{ClusterName: name, AddonName: name})
	_, classic := client.ELB.DeleteLoadBalancer(ctx, &elb.DeleteLoadBalancerInput{LoadBalancerName: name})
	_, balancer := client.ELBv2.DeleteLoadBalancer(ctx, &elbv2.DeleteLoadBalancerInput{LoadBalancerArn: name})
	for _, err := range []error{addon, classic, balancer, client.TerminateMember(ctx, "i-1"), client.TerminateDetached(ctx, "i-1")} {
		require.ErrorIs(t, err, fence.ErrStale)
		require.True(t, wait.Transient(err), err)
		require.False(t, wait.Exhausted(err), err)
	}
	_, err := client.Machines(ctx, []string{"i-1"})
	require.NoError(t, err)
	require.Equal(t, []string{"AssumeRole", "DescribeInstances"}, actions())
}

func TestTheSDKsRetryOfAWriteIsRefusedToo(t *testing.T) {
	lease, lost := fence.New(time.Hour, time.Now()), errors.New("lost")
	client, actions := connect(t, 1, func(w http.ResponseWriter, _ *http.Request) {
		lease.Close(lost)
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	require.ErrorIs(t, client.TerminateDetached(lease.Around(t.Context()), "i-1"), lost)
	require.Equal(t, []string{"AssumeRole", "TerminateInstances"}, actions())
}

func TestMaxRetriesIsTheWholeCount(t *testing.T) {
	client, actions := connect(t, 1, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	err := wait.Retry(t.Context(), func(ctx context.Context) error { return client.TerminateMember(ctx, "i-1") })
	require.True(t, wait.Transient(err), err)
	require.Len(t, actions(), 1+2)
}

func TestARequestThatIsNeverAnsweredIsGivenUp(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("waits for the deadline")
	}
	var attempts atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if attempts.Add(1) == 1 {
			<-r.Context().Done()
			return
		}
		_, _ = io.WriteString(w, `{"cluster": {"name": "prod"}}`)
	}))
	defer server.Close()
	client, err := cloud.NewClient(t.Context(), cloud.Config{Region: "eu-west-1", AccessKey: "lab", SecretKey: "lab", Endpoints: cloud.Endpoints{EKS: server.URL}})
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	cluster, err := client.Cluster(ctx, "prod")
	require.NoError(t, err)
	require.Equal(t, "prod", *cluster.Name)
}
