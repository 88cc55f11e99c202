package wait

import (
	"context"
	"errors"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/retry"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/fence"
)

// retryFor counts from a call's first failure.
const retryFor = time.Minute

// Retry repeats an idempotent call for as long as it fails transiently, up to a minute, and under the Lease for as long as
// the API server is away. Only the innermost layer retries an error: one that has outlasted a Retry inside call, or the
// AWS SDK's retries, is returned at once. It is still Transient, so a loop that polls can look again.
func Retry(ctx context.Context, call func(ctx context.Context) error) error {
	started := time.Now()
	var failing func() time.Duration
	var last Problems
	for pause := firstPause; ; pause = longer(pause) {
		err := call(ctx)
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return cutOff(ctx, started, last, err)
		case !Transient(err), Exhausted(err) && !errors.Is(fence.Check(ctx), fence.ErrStale):
			return err
		case failing == nil:
			failing = Stopwatch(ctx)
		case failing() >= retryFor:
			return exhausted{err}
		}
		if last = Explain(err); Sleep(ctx, pause) != nil {
			return gaveUp(ctx, started, last)
		}
	}
}

// Exhausted reports an error that has had its retries already.
func Exhausted(err error) bool {
	return is[exhausted](err) || is[*retry.MaxAttemptsError](err) && !errors.Is(err, fence.ErrStale)
}

type exhausted struct{ error }

func (e exhausted) Error() string {
	return e.error.Error() + " (retried for " + retryFor.String() + ")"
}
func (e exhausted) Unwrap() error { return e.error }
