package wait

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go"
	"golang.org/x/net/http2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// Explain turns any error into problems that carry a remedy.
func Explain(err error) Problems {
	if problems, ok := errors.AsType[Problems](err); ok {
		return problems
	}
	if problem, ok := errors.AsType[Problem](err); ok {
		return Problems{problem}
	}
	if failure, ok := errors.AsType[*Failure](err); ok {
		return Explain(failure.Err)
	}
	return Problems{{Object: "Could not", Cause: err.Error(), Remedy: remedy(err)}}
}

func remedy(err error) string {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, unreachable := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, context.Canceled):
		return "The run was interrupted. Apply again to continue."
	case apierrors.IsUnauthorized(err):
		return "The cluster rejected the credentials. Check the provider's kubernetes or eks settings, and on EKS the caller's access entry."
	case apierrors.IsForbidden(err):
		return "Grant that permission to the provider's Kubernetes user, or lift the policy that refuses it, then run again."
	case DeniedByAWS(err):
		return "Check the provider's AWS credentials and allow them that action, then run again."
	case untrusted:
		return "Check cluster_ca_certificate and tls_server_name, or the kubeconfig's certificate authority."
	case unreachable:
		return "Check the address in the provider's kubernetes, eks or aws settings, and the network path to it, then run again."
	case errors.Is(err, context.DeadlineExceeded):
		return "Apply again to continue, with longer timeouts if the work needs them."
	default:
		return "Run again once the cause is mended; finished steps are not repeated."
	}
}

// DeniedByAWS reports whether AWS refused the caller or the action.
func DeniedByAWS(err error) bool {
	apiErr, ok := errors.AsType[smithy.APIError](err)
	return ok && slices.Contains([]string{
		"AccessDenied", "AccessDeniedException", "UnauthorizedOperation", "AuthFailure", "ExpiredToken",
		"ExpiredTokenException", "InvalidClientTokenId", "SignatureDoesNotMatch", "UnrecognizedClientException",
	}, apiErr.ErrorCode())
}

// Transient reports whether the same request may well succeed a moment later.
func Transient(err error) bool {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		code := int(status.Status().Code)
		return code >= http.StatusInternalServerError ||
			slices.Contains([]int{http.StatusConflict, http.StatusGone, http.StatusTooManyRequests}, code)
	}
	if transport, ok := errors.AsType[*url.Error](err); ok && (utilnet.IsProbableEOF(transport) || utilnet.IsHTTP2ConnectionLost(transport)) {
		return true
	}
	_, streamReset := errors.AsType[http2.StreamError](err)
	return streamReset || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		retry.IsErrorRetryables(retry.DefaultRetryables).IsErrorRetryable(err).Bool()
}
