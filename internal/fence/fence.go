// Package fence keeps a run from writing once another run may hold the Lease. The Lease's holder puts a Fence
// into the context of its work, and the Kubernetes and AWS transports consult it before every write.
package fence

import (
	"context"
	"errors"
	"sync"
	"time"
)

// ErrStale refuses a write until the Lease is renewed.
var ErrStale = errors.New("nothing is written until the Lease is renewed, which needs the API server to answer")

// usualGap is the longest time between renewals that is not counted as an outage.
const usualGap = 5 * time.Second

// Fence allows writes for a limited time after each renewal.
type Fence struct {
	limit time.Duration

	mu sync.Mutex
	// The monotonic clock stands still while a machine is suspended, and the wall clock can be set back, so both count.
	monotonic, wall time.Time
	outages         time.Duration
	closed          error
}

// New returns the Fence of a Lease that was taken by a request sent at the given time.
func New(limit time.Duration, sent time.Time) *Fence {
	return &Fence{limit: limit, monotonic: sent, wall: sent.Round(0)}
}

// Renewed records a successful renewal. It counts from when it was sent, since the reply may have been long on its way.
func (f *Fence) Renewed(sent time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.outages += f.outageAt(sent)
	f.monotonic, f.wall = sent, sent.Round(0)
}

// Close refuses every further write with the given cause. The first cause stays.
func (f *Fence) Close(cause error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed == nil {
		f.outages += f.outageAt(time.Now())
		f.closed = cause
	}
}

func (f *Fence) outageAt(now time.Time) time.Duration {
	if f.closed != nil {
		return 0
	}
	return max(0, now.Sub(f.monotonic)-usualGap)
}

type contextKey struct{}

// Around returns a context whose writes pass through the Fence, as do those of every context derived from it.
func (f *Fence) Around(ctx context.Context) context.Context {
	return context.WithValue(ctx, contextKey{}, f)
}

// Check returns why ctx may not write now. A context with no Fence always may.
func Check(ctx context.Context) error {
	f, fenced := ctx.Value(contextKey{}).(*Fence)
	if !fenced {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed == nil && max(time.Since(f.monotonic), time.Since(f.wall)) > f.limit {
		return ErrStale
	}
	return f.closed
}

// Outages is the total time so far in which the Lease of ctx could not be renewed.
func Outages(ctx context.Context) time.Duration {
	f, fenced := ctx.Value(contextKey{}).(*Fence)
	if !fenced {
		return 0
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.outages + f.outageAt(time.Now())
}
