package wait

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/fence"
)

// Polling starts quickly, since most waits are short, and slows down to spare the server.
const (
	firstPause   = 50 * time.Millisecond
	longestPause = 3 * time.Second
)

func longer(pause time.Duration) time.Duration { return min(pause*5/4, longestPause) }

// Check returns what still stands in the way; none means that the wait is over.
type Check func(ctx context.Context) (Problems, error)

// Until polls check until it finds no problem. When timeout passes or ctx ends it returns
// the last problems seen. A transient error counts as a problem; any other error, such as
// a denial, ends the wait at once. The timeout is by Stopwatch; zero leaves the limit to ctx.
func Until(ctx context.Context, timeout time.Duration, check Check) error {
	return UntilWoken(ctx, timeout, nil, check)
}

// UntilWoken is Until with pauses that a signal on wake cuts short, though never below the first one.
func UntilWoken(ctx context.Context, timeout time.Duration, wake <-chan struct{}, check Check) error {
	started, waited := time.Now(), Stopwatch(ctx)
	var last Problems
	for pause := firstPause; ; pause = longer(pause) {
		problems, err := check(ctx)
		switch {
		case err == nil && len(problems) == 0:
			return nil
		case err == nil:
			if slices.ContainsFunc(problems, func(problem Problem) bool { return !last.Has(problem.Code) }) {
				pause = firstPause // a wait for something else may be short again
			}
			last = problems
		case ctx.Err() != nil:
			return cutOff(ctx, started, last, err)
		case Transient(err):
			last = Explain(err)
		default:
			return err
		}
		if timeout > 0 {
			left := timeout - waited()
			if left <= 0 {
				return gaveUp(ctx, started, last)
			}
			pause = min(pause, left)
		}
		if Sleep(ctx, min(pause, firstPause)) != nil || pause > firstPause && sleep(ctx, pause-firstPause, wake) != nil {
			return gaveUp(ctx, started, last)
		}
	}
}

// AWhile is Until for a wait whose running out is no error. It then returns the problems of the last check.
func AWhile(ctx context.Context, timeout time.Duration, check Check) (left Problems, _ error) {
	var failure error
	err := Until(ctx, timeout, func(ctx context.Context) (Problems, error) {
		left, failure = check(ctx)
		return left, failure
	})
	if failure != nil || ctx.Err() != nil {
		return nil, err
	}
	return left, nil
}

// Stopwatch returns a function that gives the time since this call, less any in which the Lease of ctx
// could not be renewed. A limit that it measures does not run out just because the API server was away.
func Stopwatch(ctx context.Context) (elapsed func() time.Duration) {
	started, before := time.Now(), fence.Outages(ctx)
	return func() time.Duration { return time.Since(started) - max(0, fence.Outages(ctx)-before) }
}

// cutOff is gaveUp for a ctx that ended during a call, which may have been a wait that knows more.
func cutOff(ctx context.Context, started time.Time, last Problems, err error) error {
	if inner, ok := errors.AsType[Problems](err); ok && len(last) == 0 && (inner.Has(Interrupted) || inner.Has(TimedOut)) {
		return err
	}
	return gaveUp(ctx, started, last)
}

func gaveUp(ctx context.Context, started time.Time, last Problems) error {
	ending := Problem{Code: TimedOut, Object: "Gave up", Cause: "after " + time.Since(started).Round(time.Second).String()}
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, context.DeadlineExceeded):
		ending.Cause += ", at the limit in timeouts"
	case cause != nil:
		ending = Problem{Code: Interrupted, Object: "The wait", Cause: "was interrupted", Remedy: "Apply again to continue."}
	}
	return append(last, ending)
}

// Sleep pauses for d, or until ctx ends.
func Sleep(ctx context.Context, d time.Duration) error { return sleep(ctx, d, nil) }

func sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) error {
	select {
	case <-wake:
		return nil
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return fmt.Errorf("finish waiting: %w", ctx.Err())
	}
}

// Cleanup gives a short fresh deadline for undoing work after ctx may have been cancelled.
func Cleanup(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
}
