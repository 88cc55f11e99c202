package wait

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/fence"
)

// Transient reports whether the same request may well succeed later. It goes by type and status alone,
// since an error's text can quote anything, such as a hook's log. A Problem is a verdict, and never transient.
func Transient(err error) bool {
	switch {
	case err == nil, is[Problem](err), is[Problems](err), errors.Is(err, context.Canceled):
		return false
	case errors.Is(err, fence.ErrStale):
		return true
	case is[*tls.CertificateVerificationError](err):
		return false
	}
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		code := int(status.Status().Code)
		return code >= http.StatusInternalServerError ||
			slices.Contains([]int{http.StatusConflict, http.StatusGone, http.StatusTooManyRequests}, code)
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return !lookup.IsNotFound
	}
	if verdict := awsVerdict().IsErrorRetryable(err); verdict != aws.UnknownTernary {
		return verdict.Bool()
	}
	if is[smithy.APIError](err) {
		return false
	}
	timeout, ok := errors.AsType[timeoutError](err)
	return ok && timeout.Timeout() || is[connectionError](err) || is[*net.OpError](err) ||
		errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// awsVerdict is the SDK's own rules, less the one for connections, which reads the text.
func awsVerdict() retry.IsErrorRetryables {
	return slices.DeleteFunc(slices.Clone(retry.DefaultRetryables), func(rule retry.IsErrorRetryable) bool {
		_, readsText := rule.(retry.RetryableConnectionError)
		return readsText
	})
}

// connectionError is what both the Kubernetes and the AWS transport make of a request that got no answer.
type connectionError interface {
	error
	ConnectionError() bool
}

type timeoutError interface {
	error
	Timeout() bool
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
