package wait

import (
	"context"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// inFlight bounds concurrent requests; the clients' rate limits bound their rate.
const inFlight = 25

// Each calls do for every item, several at a time, and starts no more after an error.
func Each[T any](ctx context.Context, items []T, do func(ctx context.Context, item T) error) error {
	_, err := Gather(ctx, items, func(ctx context.Context, item T) (Problems, error) { return nil, do(ctx, item) })
	return err
}

// Gather is Each for a check.
func Gather[T any](ctx context.Context, items []T, check func(ctx context.Context, item T) (Problems, error)) (Problems, error) {
	return Collect(ctx, items, check)
}

// Collect is Each for a lookup, and keeps the items' order. Calls under way are left to
// finish: an eviction that is cut off can use up its budget for two minutes.
func Collect[T, R any, S ~[]R](ctx context.Context, items []T, find func(ctx context.Context, item T) (S, error)) (S, error) {
	found := make([]S, len(items))
	var group errgroup.Group
	var stopped atomic.Bool
	group.SetLimit(inFlight)
	for i, item := range items {
		group.Go(func() (err error) {
			if stopped.Load() {
				return nil
			}
			if found[i], err = find(ctx, item); err != nil {
				stopped.Store(true)
			}
			return err
		})
	}
	err := group.Wait()
	return slices.Concat(found...), err
}
