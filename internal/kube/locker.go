package kube

import "context"

// Locker runs work under the cluster's Lease. It is how every resource takes it.
type Locker func(ctx context.Context, purpose string, work func(ctx context.Context, lease *Lease) error) error

// Locker returns one that reports whom it is waiting for.
func (c *Client) Locker(report func(message string)) Locker {
	return func(ctx context.Context, purpose string, work func(context.Context, *Lease) error) error {
		return c.WithLease(ctx, purpose, func(holder string) { report("Waiting for the " + leaseObject + ", which is held by " + holder) }, work)
	}
}
