package wait

import (
	"context"

	"golang.org/x/sync/errgroup"
)

// inFlight bounds concurrent requests; the clients' rate limits bound their rate.
const inFlight = 25

// Each calls do for every item, several at a time, and stops at the first error.
func Each[T any](ctx context.Context, items []T, do func(ctx context.Context, item T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(inFlight)
	for _, item := range items {
		group.Go(func() error { return do(ctx, item) })
	}
	return group.Wait()
}

// Gather runs a check on every item, several at a time, and keeps the items' order.
func Gather[T any](ctx context.Context, items []T, check func(ctx context.Context, item T) (Problems, error)) (Problems, error) {
	found := make([]Problems, len(items))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(inFlight)
	for i, item := range items {
		group.Go(func() (err error) {
			found[i], err = check(ctx, item)
			return err
		})
	}
	err := group.Wait()
	var all Problems
	for _, problems := range found {
		all = append(all, problems...)
	}
	return all, err
}
