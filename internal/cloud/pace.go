package cloud

import (
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/middleware"
	"golang.org/x/time/rate"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// paced holds each attempt back until it is within the service's rate limits. Those are the account's, so it leaves a part to others.
type paced struct {
	next aws.HTTPClient
	// Any of the limits may be nil.
	all, writes *rate.Limiter
	byAction    map[string]*rate.Limiter
}

// pacedForELB is for one version of the API. Each allows 40 calls at once and 10 a second, and fewer writes.
func pacedForELB(next aws.HTTPClient) aws.HTTPClient {
	return paced{next: next, all: rate.NewLimiter(8, 25), writes: rate.NewLimiter(2.5, 12)}
}

// pacedForAlarms takes a third of the 9 calls a second that an account has for DescribeAlarms.
func pacedForAlarms(next aws.HTTPClient) aws.HTTPClient {
	return paced{next: next, all: rate.NewLimiter(3, 6)}
}

// pacedForEC2 has the actions of a roll. EC2 allows each read 100 calls at once and 20 a second, and each write at least 50 and 5.
// A sweep's deletions compete with nothing, so they go as fast as EC2 lets them.
func pacedForEC2(next aws.HTTPClient) aws.HTTPClient {
	byAction := map[string]*rate.Limiter{}
	for _, read := range []string{"DescribeInstances", "DescribeInstanceAttribute", "DescribeLaunchTemplates", "DescribeLaunchTemplateVersions"} {
		byAction[read] = rate.NewLimiter(15, 75)
	}
	for _, write := range []string{"CreateTags", "TerminateInstances"} {
		byAction[write] = rate.NewLimiter(4, 40)
	}
	return paced{next: next, byAction: byAction}
}

// pacedForAutoScaling gives all actions together what one of EC2's gets. They share one limit, whose size AWS does not publish.
func pacedForAutoScaling(next aws.HTTPClient) aws.HTTPClient {
	return paced{next: next, all: rate.NewLimiter(15, 75), writes: rate.NewLimiter(4, 40)}
}

// pacedForEKS keeps to EC2's lowest rate, since AWS publishes none for EKS.
func pacedForEKS(next aws.HTTPClient) aws.HTTPClient {
	return paced{next: next, all: rate.NewLimiter(4, 40)}
}

func (p paced) Do(request *http.Request) (*http.Response, error) {
	limiters := []*rate.Limiter{p.writes, p.byAction[middleware.GetOperationName(request.Context())], p.all}
	if isRead(request) {
		limiters = limiters[1:]
	}
	for _, limiter := range limiters {
		if limiter == nil {
			continue
		}
		// Wait would fail ahead of a deadline, with an error that is not the context's.
		turn := limiter.Reserve()
		if err := wait.Sleep(request.Context(), turn.Delay()); err != nil {
			turn.Cancel()
			return nil, err
		}
	}
	return p.next.Do(request)
}
