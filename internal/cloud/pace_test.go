package cloud

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/stretchr/testify/require"
)

// bucket throttles as AWS describes it, and counts the calls that it would refuse.
type bucket struct {
	size, refill float64

	mu              sync.Mutex
	used            float64
	at              time.Time
	served, refused int
}

func (b *bucket) Do(*http.Request) (*http.Response, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used = max(0, b.used-time.Since(b.at).Seconds()*b.refill)
	b.at = time.Now()
	if b.used+1 > b.size {
		b.refused++
	} else {
		b.used++
		b.served++
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(""))}, nil
}

func TestAWindowOfFiftyStaysWithinTheRatesOfAWS(t *testing.T) {
	config := func(client aws.HTTPClient) aws.Config {
		return aws.Config{Region: "eu-west-1", BaseEndpoint: new("http://127.0.0.1:1"), HTTPClient: client, RetryMaxAttempts: 1}
	}
	name := new("a")
	for action, test := range map[string]struct {
		size, refill float64
		pace         func(aws.HTTPClient) aws.HTTPClient
		call         func(context.Context, aws.Config)
	}{
		"DescribeInstances": {100, 20, pacedForEC2, func(ctx context.Context, c aws.Config) {
			_, _ = ec2.NewFromConfig(c).DescribeInstances(ctx, &ec2.DescribeInstancesInput{})
		}},
		"TerminateInstances": {50, 5, pacedForEC2, func(ctx context.Context, c aws.Config) {
			_, _ = ec2.NewFromConfig(c).TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{"i-1"}})
		}},
		"DescribeAutoScalingGroups": {100, 20, pacedForAutoScaling, func(ctx context.Context, c aws.Config) {
			_, _ = autoscaling.NewFromConfig(c).DescribeAutoScalingGroups(ctx, &autoscaling.DescribeAutoScalingGroupsInput{})
		}},
		"DescribeNodegroup": {50, 5, pacedForEKS, func(ctx context.Context, c aws.Config) {
			_, _ = eks.NewFromConfig(c).DescribeNodegroup(ctx, &eks.DescribeNodegroupInput{ClusterName: name, NodegroupName: name})
		}},
	} {
		synctest.Test(t, func(t *testing.T) {
			limit := &bucket{size: test.size, refill: test.refill}
			client := config(test.pace(limit))
			var nodes sync.WaitGroup
			for range 50 {
				nodes.Go(func() {
					for range 6 {
						test.call(t.Context(), client)
					}
				})
			}
			nodes.Wait()
			require.Equal(t, 300, limit.served, "%s: %d calls were refused", action, limit.refused)
		})
	}
}
