package kube

import (
	"crypto/tls"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// IgnoreNotFound treats a write to an object that is gone as done, and names the action in any other error.
func IgnoreNotFound(action string, err error) error {
	if err == nil || apierrors.IsNotFound(err) {
		return nil
	}
	return fmt.Errorf("%s: %w", action, err)
}

// DeadWebhook turns the server error that a webhook with no backend causes into a refusal, since no retry fixes it.
// The API server gives it no reason of its own, so only the message tells it from other internal errors.
func DeadWebhook(object string, err error) error {
	if !apierrors.IsInternalError(err) {
		return err
	}
	_, rest, found := strings.Cut(err.Error(), `failed calling webhook "`)
	if !found {
		return err
	}
	webhook, _, _ := strings.Cut(rest, `"`)
	return wait.Problem{
		Code: "dead_webhook", Object: object, Cause: "cannot be changed: the admission webhook " + webhook + " does not answer",
		Remedy: "Start that webhook's pods or delete its webhook configuration, then run again.",
	}
}

// OutOfReach reports a well-formed connection that gets no answer, or whose credentials the server refuses. A mistake in the
// settings, a certificate that is not the cluster's and a credential plugin that fails say nothing about the cluster.
func OutOfReach(err error) bool {
	_, noAnswer := errors.AsType[connectionError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return noAnswer && !untrusted || wait.Transient(err) || apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err)
}

// WhileOutOfReach ends a wait.Check that waits out a refusal too, since an API server that is starting refuses everyone.
func WhileOutOfReach(err error) (wait.Problems, error) {
	if OutOfReach(err) {
		return wait.Explain(err), nil
	}
	return nil, err
}
