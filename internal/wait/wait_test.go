package wait_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/smithy-go"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

func TestATimeoutReportsTheLastProblems(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		started := time.Now()
		err := wait.Until(t.Context(), time.Minute, func(context.Context) (wait.Problems, error) {
			return wait.Problems{{Object: "Pod a", Cause: "has waited " + time.Since(started).String(), Remedy: "Hurry."}}, nil
		})
		require.EqualError(t, err, "Pod a has waited 1m0s.\nGave up after 1m0s.\n\nHurry.")
	})
}

// noAnswer is what the transports make of a network failure.
type noAnswer struct{ error }

func (e noAnswer) Unwrap() error       { return e.error }
func (noAnswer) ConnectionError() bool { return true }

func TestOnlyTransientErrorsAreRetried(t *testing.T) {
	pods := schema.GroupResource{Resource: "pods"}
	for cause, retried := range map[error]bool{
		apierrors.NewTooManyRequests("", 1):                                                      true,
		apierrors.NewConflict(pods, "a", nil):                                                    true,
		apierrors.NewResourceExpired("continue"):                                                 true,
		apierrors.NewServiceUnavailable(""):                                                      true,
		&net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}:                                      true,
		&smithy.GenericAPIError{Code: "RequestLimitExceeded"}:                                    true,
		&url.Error{Err: noAnswer{errors.New("stream error")}}:                                    true,
		&url.Error{Err: noAnswer{errors.New("http2: client connection lost")}}:                   true,
		&url.Error{Err: &tls.CertificateVerificationError{Err: errors.New("unknown authority")}}: false,
		apierrors.NewForbidden(pods, "a", nil):                                                   false,
		apierrors.NewUnauthorized(""):                                                            false,
		&smithy.GenericAPIError{Code: "AccessDenied"}:                                            false,
		wait.Problem{Object: "It", Cause: "cannot work"}:                                         false,
	} {
		synctest.Test(t, func(t *testing.T) {
			calls := 0
			require.Error(t, wait.Retry(t.Context(), func(context.Context) error { calls++; return fmt.Errorf("try: %w", cause) }))
			require.Equal(t, retried, calls > 1, cause.Error())
		})
	}
}

func TestManyProblemsStayReadable(t *testing.T) {
	var problems wait.Problems
	for i := range 5000 {
		problems = append(problems, wait.Problem{Object: fmt.Sprint("Node ", i), Cause: "is old", Remedy: "Renew it."})
	}
	text := problems.Render("Nothing was changed.")
	require.Less(t, len(text), 500)
	require.Contains(t, text, "Node 19 is old.\nand 4980 more\nNothing was changed.\n\nRenew it.")
}

func TestAFailureInsideAnotherReadsAsOneSentence(t *testing.T) {
	inner := wait.Fail("Cannot drain node a", errors.New("read node a: no"))
	require.Contains(t, (&wait.Failure{Summary: "Cannot tear down", Err: inner}).Error(), "Cannot tear down: Could not read node a: no.")
}
