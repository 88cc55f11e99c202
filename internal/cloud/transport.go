package cloud

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go/middleware"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/fence"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// requestTimeout ends an attempt that AWS accepts and never answers. The SDK has no such limit of its own.
const requestTimeout = 30 * time.Second

// fenced refuses each attempt at a write while the caller's Lease is not fresh. STS and the other sources of
// credentials go without it: they change nothing, and renewing the Lease may need them.
type fenced struct{ next aws.HTTPClient }

func (f fenced) Do(request *http.Request) (*http.Response, error) {
	if isRead(request) {
		return f.next.Do(request)
	}
	return fence.Send(request, f.next.Do)
}

// isRead goes by the operation's name, since most services take every call as a POST.
func isRead(request *http.Request) bool {
	operation := middleware.GetOperationName(request.Context())
	return slices.ContainsFunc([]string{"Describe", "List", "Get"}, func(verb string) bool { return strings.HasPrefix(operation, verb) })
}

// newRetryer leaves a stale Lease to the caller, who should look again before it writes.
func newRetryer(retries int) aws.Retryer {
	return retryer{retry.NewStandard(func(o *retry.StandardOptions) {
		o.MaxAttempts = retries + 1
		o.RateLimiter = ratelimit.None // the default quota would turn a throttled burst into failures
		o.Retryables = []retry.IsErrorRetryable{retry.IsErrorRetryableFunc(func(err error) aws.Ternary {
			return aws.BoolTernary(wait.Transient(err) && !wait.Exhausted(err) && !errors.Is(err, fence.ErrStale))
		})}
	})}
}

// retryer repeats an attempt that timed out only once. All of its retries would otherwise outlast most gates.
type retryer struct{ aws.RetryerV2 }

func (r retryer) RetryDelay(attempt int, err error) (time.Duration, error) {
	if attempt > 1 && errors.Is(err, context.DeadlineExceeded) {
		return 0, &retry.MaxAttemptsError{Attempt: attempt, Err: err}
	}
	return r.RetryerV2.RetryDelay(attempt, err)
}
