package wait

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"strings"

	"github.com/aws/smithy-go"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/fence"
)

// Explain turns any error into problems that carry a remedy. Nil has none.
func Explain(err error) Problems {
	if err == nil {
		return nil
	}
	if problems, ok := errors.AsType[Problems](err); ok {
		return problems
	}
	if problem, ok := errors.AsType[Problem](err); ok {
		return Problems{problem}
	}
	if failure, ok := errors.AsType[*Failure](err); ok {
		return Explain(failure.Err)
	}
	code, remedy := diagnose(err)
	if err.Error() == context.Canceled.Error() { // no call has said what it was about
		return Problems{{Code: code, Object: "The run", Cause: "was interrupted", Remedy: "Apply again to continue."}}
	}
	return Problems{{Code: code, Object: "Could not", Cause: err.Error(), Remedy: remedy}}
}

func diagnose(err error) (code Code, remedy string) {
	switch {
	case errors.Is(err, context.Canceled):
		return Interrupted, "The run was interrupted. Apply again to continue."
	case apierrors.IsUnauthorized(err):
		return Denied, "The cluster rejected the credentials. " +
			"Check the provider's kubernetes or eks settings, and on EKS the caller's access entry."
	case apierrors.IsForbidden(err):
		return Denied, "Grant that permission to the provider's Kubernetes user, or remove the policy that refuses it, then run again."
	case LacksAWSPermission(err):
		return Denied, "Allow the provider's AWS credentials " + AWSAction(err) + ", then run again."
	case DeniedByAWS(err):
		return Denied, "Check the provider's AWS credentials, then run again."
	case errors.Is(err, fence.ErrStale):
		return "lease_stale", "Check that the API server answers, then apply again to continue."
	case is[*tls.CertificateVerificationError](err):
		return "untrusted_certificate", "Check cluster_ca_certificate and tls_server_name, or the kubeconfig's certificate authority."
	case is[*net.OpError](err):
		return "unreachable", "Check the address in the provider's kubernetes, eks or aws settings, and the network path to it, then run again."
	case errors.Is(err, context.DeadlineExceeded):
		return TimedOut, "Apply again to continue, with longer timeouts if the work needs them."
	default:
		return "call_failed", "Run again once the cause is fixed; finished steps are not repeated."
	}
}

// LacksAWSPermission reports whether AWS knows the caller, and refused the action.
func LacksAWSPermission(err error) bool {
	return HasAWSCode(err, "AccessDenied", "AccessDeniedException", "UnauthorizedOperation")
}

// DeniedByAWS reports whether AWS refused the caller or the action.
func DeniedByAWS(err error) bool {
	return LacksAWSPermission(err) || HasAWSCode(err,
		"AuthFailure", "ExpiredToken", "ExpiredTokenException", "InvalidClientTokenId", "SignatureDoesNotMatch", "UnrecognizedClientException")
}

// HasAWSCode reports whether AWS answered with one of these error codes.
func HasAWSCode(err error, codes ...string) bool {
	apiErr, ok := errors.AsType[smithy.APIError](err)
	return ok && slices.Contains(codes, apiErr.ErrorCode())
}

// AWSAction names a failed call as an IAM policy does.
func AWSAction(err error) string {
	call, ok := errors.AsType[*smithy.OperationError](err)
	if !ok {
		return "that action"
	}
	// The call that failed may be the one that fetched this one's credentials.
	if is[*smithy.OperationError](call.Err) {
		return AWSAction(call.Err)
	}
	service := strings.ToLower(strings.ReplaceAll(strings.TrimSuffix(call.ServiceID, " v2"), " ", ""))
	if service == "apigateway" {
		return "apigateway:GET"
	}
	return service + ":" + call.OperationName
}

// MissingAction says in short what AWS has refused.
func MissingAction(err error) Problem {
	return Problem{
		Code: Denied, Object: "The provider's AWS credentials", Cause: "lack the action " + AWSAction(err),
		Remedy: "Add those actions to their policy, or grant the policies in examples/permissions, then run again.",
	}
}

// IsDenial reports an error that a permission or other credentials would cure.
func IsDenial(err error) bool { return Explain(err).Has(Denied) }
