package kube

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// A killed run blocks the next for leaseDuration. A live run outlasts an API server that
// is away for less than renewDeadline, and otherwise stops before another can start.
const (
	leaseDuration = 45 * time.Second
	renewDeadline = 30 * time.Second
	retryPeriod   = time.Second
)

const leaseObject = "Lease " + metav1.NamespaceSystem + "/" + Name

var errLeaseLost = wait.Problem{
	Object: leaseObject, Cause: "could not be renewed, so the run stopped before another could start beside it",
	Remedy: "Check that the API server answers, then apply again to continue.",
}

// WithLease runs work while holding the cluster's one Lease, waiting for it as long as ctx
// allows. Work's context ends if the Lease is lost. The Lease outlives a cancelled ctx until
// work has returned, so that its clean-up is covered. Calls must not be nested.
func (c *Client) WithLease(ctx context.Context, purpose string, work func(ctx context.Context) error) error {
	working, stopWork := context.WithCancelCause(ctx)
	defer stopWork(nil)
	lock := &deniableLock{denied: stopWork, LeaseLock: resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: Name},
		Client:     c.unthrottled.CoordinationV1(),
		LockConfig: resourcelock.ResourceLockConfig{Identity: purpose + " (" + rand.Text()[:8] + ")"},
	}}
	acquired := make(chan struct{})
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: lock, LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod, ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(leading context.Context) {
				close(acquired)
				context.AfterFunc(leading, func() { stopWork(errLeaseLost) })
			},
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return fmt.Errorf("set up the %s: %w", leaseObject, err)
	}

	electing, release := context.WithCancel(logr.NewContext(context.WithoutCancel(ctx), logr.Discard()))
	released := make(chan struct{})
	go func() {
		defer close(released)
		elector.Run(electing)
	}()
	defer func() {
		release()
		<-released
	}()

	select {
	case <-acquired:
		err = work(working)
	case <-working.Done():
		err = wait.Problem{
			Object: leaseObject, Cause: fmt.Sprintf("is held by %q", elector.GetLeader()),
			Remedy: fmt.Sprintf("Wait for that run to end, then apply again. The Lease of a killed run expires after %s.", leaseDuration),
		}
	}
	if err != nil && ctx.Err() == nil && working.Err() != nil {
		return context.Cause(working)
	}
	return err
}

// deniableLock reports a denial, which the elector would retry in silence for ever.
type deniableLock struct {
	resourcelock.LeaseLock
	denied context.CancelCauseFunc
}

func (l *deniableLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.LeaseLock.Get(ctx)
	return record, raw, l.watch(err)
}

func (l *deniableLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.watch(l.LeaseLock.Create(ctx, record))
}

func (l *deniableLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.watch(l.LeaseLock.Update(ctx, record))
}

func (l *deniableLock) watch(err error) error {
	if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
		l.denied(fmt.Errorf("take the %s: %w", leaseObject, err))
	}
	return err
}
