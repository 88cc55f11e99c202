package kube

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/fence"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// The codes of WithLease's own problems.
const (
	// LeaseHeld means that the run gave up waiting for another.
	LeaseHeld wait.Code = "lease_held"
	// LeaseLost means that the Lease was taken from the run, which has written nothing since.
	LeaseLost wait.Code = "lease_lost"
)

// A killed run blocks the next for leaseDuration. A run stops writing renewDeadline after its last renewal,
// which leaves a write that is on its way the difference to land in.
const (
	leaseDuration = 45 * time.Second
	renewDeadline = 30 * time.Second
	renewEvery    = time.Second
	// leaseCallLimit keeps one request that hangs from using up the deadline.
	leaseCallLimit = 10 * time.Second
)

// Lease is a Client that holds the cluster's one Lease. Only WithLease makes one, so a function that takes
// a Lease cannot be called without it. Use it with the context that came with it.
type Lease struct{ held }

type held struct {
	*Client
	lock *lock
}

// WithLease runs work while holding the cluster's one Lease, waiting for it as long as ctx allows. Waiting, which
// may be nil, is told of each holder that it waits for. Calls must not be nested.
//
// Work's context, and any derived from it, can write to Kubernetes and AWS only while the Lease is fresh. During an
// outage writes fail with a transient error; if someone else takes the Lease, they fail for good and the context
// ends. The Lease outlives a cancelled ctx until work has returned, so that its clean-up is covered.
func (c *Client) WithLease(
	ctx context.Context, purpose string, waiting func(holder string), work func(ctx context.Context, lease *Lease) error,
) (err error) {
	lock := newLock(c.unthrottled, purpose)
	taken, err := lock.take(ctx, waiting)
	if err != nil {
		_ = lock.release(ctx) // a write that was cut off may have landed
		return err
	}
	writes := fence.New(renewDeadline, taken)
	working, stopWork := context.WithCancelCause(writes.Around(ctx))
	defer stopWork(nil)

	renewing, stopRenewing := context.WithCancel(context.WithoutCancel(ctx))
	var renewer sync.WaitGroup
	var denial, loss error
	renewer.Go(func() { denial, loss = keep(renewing, lock, writes, stopWork) })
	defer func() {
		writes.Close(wait.Problem{
			Code: "lease_released", Object: leaseObject, Cause: "was released before a write that needs it",
			Remedy: "Apply again, and report this as a bug in the provider.",
		})
		stopRenewing()
		renewer.Wait()
		if loss == nil {
			loss = lock.release(ctx)
		}
		switch {
		case isLoss(loss):
			err = withCause(err, loss)
		case err != nil && denial != nil:
			err = withCause(err, denial)
		}
	}()
	return work(working, &Lease{held{Client: c, lock: lock}})
}

// keep renews the Lease, through any outage, until ctx ends or it is lost. A loss or a denial stops the work.
func keep(ctx context.Context, lock *lock, writes *fence.Fence, stopWork context.CancelCauseFunc) (denial, loss error) {
	for wait.Sleep(ctx, renewEvery) == nil {
		switch sent, err := lock.renew(ctx); {
		case err == nil:
			writes.Renewed(sent)
		case isLoss(err):
			writes.Close(err)
			stopWork(err)
			return denial, err
		case wait.IsDenial(err): // the work may clean up for as long as the last renewal covers it
			denial = err
			stopWork(err)
		}
	}
	return denial, nil
}

func isLoss(err error) bool { return wait.Explain(err).Has(LeaseLost) }

// withCause replaces the cause that the work saw, which is only that it was stopped, and keeps what it says it left.
func withCause(err, cause error) error {
	if failure, ok := errors.AsType[*wait.Failure](err); ok {
		return &wait.Failure{Summary: failure.Summary, Err: cause, Outcome: failure.Outcome}
	}
	return cause
}
