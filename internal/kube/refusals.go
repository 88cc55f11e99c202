package kube

import (
	"net/http"
	"sync/atomic"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// startingUp is how long after an outage an API server may still be loading its roles. It is below requestTimeout.
const startingUp = 45 * time.Second

// secondChance repeats the two refusals that say nothing about the caller, and would end a long run.
// After a 401 client-go renews an EKS or exec token, but only for the next request. And an
// API server that has just started answers 403 until it has loaded its roles.
type secondChance struct {
	next       http.RoundTripper
	lastOutage atomic.Pointer[time.Time]
}

func (s *secondChance) RoundTrip(request *http.Request) (*http.Response, error) {
	for renewed := false; ; {
		response, err := s.send(request)
		switch outage := s.lastOutage.Load(); {
		case utilnet.IsConnectionRefused(err), err == nil && response.StatusCode == http.StatusBadGateway:
			s.lastOutage.Store(new(time.Now()))
			return response, err
		case err != nil:
			return nil, err
		case response.StatusCode == http.StatusUnauthorized && !renewed:
			renewed = true
		case response.StatusCode == http.StatusForbidden && outage != nil && time.Since(*outage) < startingUp:
			_ = wait.Sleep(request.Context(), time.Second) // the next send reports a context that has ended
		default:
			return response, nil
		}
		_ = response.Body.Close()
	}
}

// send sends a copy, since an exec plugin's token is written into the request.
func (s *secondChance) send(request *http.Request) (_ *http.Response, err error) {
	attempt := request.Clone(request.Context())
	if request.GetBody != nil {
		if attempt.Body, err = request.GetBody(); err != nil {
			return nil, err
		}
	}
	return s.next.RoundTrip(attempt)
}
