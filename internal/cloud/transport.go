package cloud

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go/middleware"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/fence"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// fenced refuses each attempt at a write while the caller's Lease is not fresh. STS and the other sources of
// credentials go without it: they change nothing, and renewing the Lease may need them.
type fenced struct{ next aws.HTTPClient }

func (f fenced) Do(request *http.Request) (*http.Response, error) {
	// Most services take every call as a POST, so only its name tells a read.
	operation := middleware.GetOperationName(request.Context())
	if slices.ContainsFunc([]string{"Describe", "List", "Get"}, func(verb string) bool { return strings.HasPrefix(operation, verb) }) {
		return f.next.Do(request)
	}
	return fence.Send(request, f.next.Do)
}

// newRetryer leaves a stale Lease to the caller, who should look again before it writes.
func newRetryer(retries int) aws.Retryer {
	return retry.NewStandard(func(o *retry.StandardOptions) {
		o.MaxAttempts = retries + 1
		o.RateLimiter = ratelimit.None // the default quota would turn a throttled burst into failures
		o.Retryables = []retry.IsErrorRetryable{retry.IsErrorRetryableFunc(func(err error) aws.Ternary {
			return aws.BoolTernary(wait.Transient(err) && !wait.Exhausted(err) && !errors.Is(err, fence.ErrStale))
		})}
	})
}
