package kube

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const leaseObject = "Lease " + metav1.NamespaceSystem + "/" + Name

// lock reads and writes the Lease object by the rules of client-go's leader election, which released versions use.
// The elector itself will not do: after an outage it can only stand again, without learning who has led meanwhile.
type lock struct {
	leases   coordination.LeaseInterface
	identity string
	// claimed is set once a write that would take the Lease may have landed.
	claimed bool
	// written is the object as this run last wrote it.
	written atomic.Pointer[coordinationv1.Lease]
	// progress is nil until the run has published any.
	progress atomic.Pointer[string]
}

func newLock(client kubernetes.Interface, purpose string) *lock {
	host, _ := os.Hostname()
	return &lock{
		leases:   client.CoordinationV1().Leases(metav1.NamespaceSystem),
		identity: fmt.Sprintf("%s on %s (pid %d, run %s)", purpose, cmp.Or(host, "an unknown host"), os.Getpid(), rand.Text()[:8]),
	}
}

// take waits until the Lease is free or has expired, and returns when the write that took it was sent.
func (l *lock) take(ctx context.Context, waiting func(holder string)) (sent time.Time, err error) {
	var (
		seen   coordinationv1.LeaseSpec
		seenAt time.Time
		holder string
	)
	attempt := func(ctx context.Context) (heldBy string, err error) {
		lease, err := l.leases.Get(ctx, Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: Name}}
		} else if err != nil {
			return "", err
		}
		// The holder's clock is not ours, so a Lease expires only by staying unchanged while we look at it.
		if !equality.Semantic.DeepEqual(seen, lease.Spec) {
			seen, seenAt = lease.Spec, time.Now()
		}
		was := resourcelock.LeaseSpecToLeaderElectionRecord(&lease.Spec)
		expired := time.Since(seenAt) > time.Duration(was.LeaseDurationSeconds)*time.Second
		if was.HolderIdentity != "" && was.HolderIdentity != l.identity && !expired {
			return was.HolderIdentity, nil
		}
		lease.Spec = coordinationv1.LeaseSpec{AcquireTime: new(metav1.NowMicro()), LeaseTransitions: new(int32(was.LeaderTransitions + 1))}
		l.claimed = true
		sent, err = l.write(ctx, lease, l.identity, leaseDuration)
		return "", err
	}
	err = wait.Until(ctx, 0, func(ctx context.Context) (problems wait.Problems, _ error) {
		heldBy, err := attempt(ctx)
		switch {
		case err != nil:
			err = fmt.Errorf("take the %s: %w", leaseObject, err)
			if holder == "" || !wait.Transient(err) {
				return nil, err
			}
			problems = wait.Explain(err)
		case heldBy == "":
			return nil, nil
		case heldBy != holder:
			if holder = heldBy; waiting != nil {
				waiting(holder)
			}
		}
		return append(problems, wait.Problem{
			Code: LeaseHeld, Object: leaseObject, Cause: fmt.Sprintf("is held by %q", holder),
			Remedy: fmt.Sprintf("Wait for that run to end, then apply again. The Lease of a killed run expires after %s.", leaseDuration),
		}), nil
	})
	return sent, err
}

// renew returns when the renewal was sent.
func (l *lock) renew(ctx context.Context) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, leaseCallLimit)
	defer cancel()
	var sent time.Time
	lease, err := l.own(ctx)
	if err == nil {
		sent, err = l.write(ctx, lease, l.identity, leaseDuration)
	}
	if err != nil {
		return sent, fmt.Errorf("renew the %s: %w", leaseObject, err)
	}
	return sent, nil
}

// release spares the next run the wait for the Lease to expire. It works with a cancelled ctx too.
func (l *lock) release(ctx context.Context) error {
	if !l.claimed {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaseCallLimit)
	defer cancel()
	sent := false
	return wait.Retry(ctx, func(ctx context.Context) error {
		lease, err := l.own(ctx)
		switch {
		case sent && isLoss(err): // only the reply was lost
			return nil
		case err != nil:
			return err
		}
		sent = true
		_, err = l.write(ctx, lease, "", time.Second)
		return err
	})
}

// own reads the Lease, which must still name this run. No other run writes that name, so nobody has held it in between.
func (l *lock) own(ctx context.Context) (*coordinationv1.Lease, error) {
	lease, err := l.leases.Get(ctx, Name, metav1.GetOptions{})
	what := "was deleted"
	if err == nil {
		switch holder := resourcelock.LeaseSpecToLeaderElectionRecord(&lease.Spec).HolderIdentity; holder {
		case l.identity:
			return lease, nil
		case "":
			what = "was taken and released by another run"
		default:
			what = fmt.Sprintf("was taken by %q", holder)
		}
	} else if !apierrors.IsNotFound(err) {
		return nil, err
	}
	return nil, wait.Problem{
		Code: LeaseLost, Object: leaseObject, Cause: what + ", so this run stopped writing and did not clean up",
		Remedy: "A run loses its Lease when it is suspended, or cut off from the API server, while another waits. " +
			"Apply again to continue.",
	}
}

// write succeeds only on the version that was read, and keeps others' annotations.
func (l *lock) write(ctx context.Context, lease *coordinationv1.Lease, holder string, lasts time.Duration) (sent time.Time, err error) {
	sent = time.Now()
	lease.Spec.HolderIdentity, lease.Spec.RenewTime = &holder, new(metav1.NewMicroTime(sent))
	lease.Spec.LeaseDurationSeconds = new(int32(lasts / time.Second))
	delete(lease.Annotations, ProgressAnnotation)
	if progress := l.progress.Load(); progress != nil && holder != "" {
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, ProgressAnnotation, *progress)
	}
	if lease.ResourceVersion == "" {
		lease, err = l.leases.Create(ctx, lease, metav1.CreateOptions{})
	} else {
		lease, err = l.leases.Update(ctx, lease, metav1.UpdateOptions{})
	}
	if err == nil {
		l.written.Store(lease)
	}
	return sent, err
}
