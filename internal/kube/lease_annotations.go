package kube

import (
	"context"
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// The annotations of the Lease.
const (
	// StopAnnotation asks that no further drain starts, and AbortAnnotation also that the nodes in flight fail.
	// The value of each is a note for whoever reads the error.
	StopAnnotation  = "kubecycle.io/stop"
	AbortAnnotation = "kubecycle.io/abort"
	// ProgressAnnotation is what the holder has last published.
	ProgressAnnotation = "kubecycle.io/progress"
)

// StopRequest is zero while the Lease has neither StopAnnotation nor AbortAnnotation.
type StopRequest struct{ Annotation, Note string }

// StopRequestOf gives an abort precedence.
func StopRequestOf(lease *coordinationv1.Lease) StopRequest {
	for _, annotation := range []string{AbortAnnotation, StopAnnotation} {
		if note, requested := lease.Annotations[annotation]; requested {
			return StopRequest{annotation, note}
		}
	}
	return StopRequest{}
}

// Requested is true for an abort too.
func (s StopRequest) Requested() bool { return s.Annotation != "" }

// Aborts reports an abort.
func (s StopRequest) Aborts() bool { return s.Annotation == AbortAnnotation }

// Problem is what the request is to a roll.
func (s StopRequest) Problem() wait.Problem {
	return wait.Problem{
		Code: StopRequested, Object: leaseObject, Cause: fmt.Sprintf("has the annotation %s=%q", s.Annotation, s.Note),
		Remedy: "To go on, run kubectl kubecycle resume, or kubectl -n kube-system annotate lease " + Name + " " + s.Annotation + "-, and apply again.",
	}
}

// StopRequested is the code of that problem.
const StopRequested wait.Code = "stop_requested"

// StopRequest is as of the last renewal.
func (l *Lease) StopRequest() StopRequest { return StopRequestOf(l.lock.written.Load()) }

// Publish has the next renewal set ProgressAnnotation. It goes when the Lease is released, and outlasts a killed run.
func (l *Lease) Publish(progress string) { l.lock.progress.Store(&progress) }

// ReadLease does not take it. It returns an empty one if no run has made it yet.
func (c *Client) ReadLease(ctx context.Context) (*coordinationv1.Lease, error) {
	lease, err := c.CoordinationV1().Leases(metav1.NamespaceSystem).Get(ctx, Name, metav1.GetOptions{})
	if err != nil {
		return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: Name}}, IgnoreNotFound("read the "+leaseObject, err)
	}
	return lease, nil
}

// EditLease changes its metadata, whoever holds it. It creates one that is missing, unless nothing changes.
func (c *Client) EditLease(ctx context.Context, change func(*metav1.ObjectMeta)) error {
	leases := c.CoordinationV1().Leases(metav1.NamespaceSystem)
	return wait.Retry(ctx, func(ctx context.Context) error {
		lease, err := c.ReadLease(ctx)
		if err != nil {
			return err
		}
		change(&lease.ObjectMeta)
		switch {
		case lease.ResourceVersion != "":
			_, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
		case len(lease.Annotations) > 0:
			_, err = leases.Create(ctx, lease, metav1.CreateOptions{})
		}
		if err != nil {
			return fmt.Errorf("write the %s: %w", leaseObject, err)
		}
		return nil
	})
}
