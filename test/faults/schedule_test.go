//go:build cluster

package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

type fault string

const (
	none         fault = ""
	killed       fault = "kill"
	lostReply    fault = "lost reply"
	throttled    fault = "throttling"
	serverError  fault = "500"
	conflict     fault = "conflict"
	expiredList  fault = "expired list continuation"
	expiredToken fault = "expired token"
	staleRead    fault = "stale AWS read"
	restart      fault = "API server restart"
)

// schedule decides, from a seed, which requests fail and how. Concurrent requests may
// arrive in another order on another run, so a seed fixes the faults but not their victims.
type schedule struct {
	cluster *labtest.Cluster

	mu     sync.Mutex
	random *rand.Rand
	rate   float64
	// budget is how many faults are left, so that every schedule ends.
	budget int
	// killAt and restartAt count down writes; below zero they never fire.
	killAt, restartAt int
	dead              bool
	replies           map[string]awsproxy.Reply
	fired             map[fault]int
	restarts          sync.WaitGroup
}

func newSchedule(c *labtest.Cluster, seed uint64) *schedule {
	random := rand.New(rand.NewPCG(seed, 0))
	s := &schedule{
		cluster: c, random: random, rate: 0.01 + random.Float64()*0.07, budget: 2 + random.IntN(7),
		killAt: random.IntN(20), restartAt: -1, replies: map[string]awsproxy.Reply{}, fired: map[fault]int{},
	}
	if seed%11 == 10 { // it takes as long as several schedules
		s.restartAt = random.IntN(s.killAt + 1)
	}
	c.Gateway.Intercept(s.kubernetes)
	c.AWS.Intercept(s.aws)
	return s
}

// draw returns the fault for one request, out of those that can befall it.
func (s *schedule) draw(isWrite bool, possible ...fault) fault {
	s.mu.Lock()
	defer s.mu.Unlock()
	drawn, rate := none, s.rate
	if isWrite { // they are few, and matter most
		rate *= 3
	}
	switch {
	case s.dead:
		return killed
	case isWrite && s.restartAt == 0:
		drawn = restart
	case isWrite && s.killAt == 0:
		drawn, s.dead = killed, true
	case s.budget > 0 && s.random.Float64() < rate:
		drawn = possible[s.random.IntN(len(possible))]
		if s.budget--; drawn == expiredToken && s.fired[expiredToken] > 0 { // a renewed token does not expire at once
			drawn = serverError
		}
	}
	if isWrite {
		s.killAt--
		s.restartAt--
	}
	if drawn != none {
		s.fired[drawn]++
	}
	return drawn
}

// revive prepares for the next run, and reports whether the last one was killed.
func (s *schedule) revive() (wasDead bool) {
	s.restarts.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	wasDead, s.dead = s.dead, false
	return wasDead
}

func (s *schedule) end() map[fault]int {
	s.revive()
	s.cluster.Gateway.Intercept(nil)
	s.cluster.AWS.Intercept(nil)
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.fired)
}

func (s *schedule) kubernetes(w http.ResponseWriter, r *http.Request, next http.Handler) {
	request, query := lab.RequestOf(r), r.URL.Query()
	possible := []fault{throttled, serverError, expiredToken, lostReply}
	switch {
	case query.Has("continue"):
		possible = []fault{expiredList}
	case request.IsWrite():
		possible = append(possible, conflict, lostReply)
	}
	if query.Has("limit") { // small lists page too
		query.Set("limit", "2")
		r.URL.RawQuery = query.Encode()
	}
	drawn := s.draw(labtest.IsWork(request), possible...)
	if drawn == killed && strings.Contains(r.URL.Path, "/leases") { // a dead run's Lease would only add its expiry to every schedule
		drawn = none
	}
	switch drawn {
	case killed:
		lab.Refuse(w, http.StatusForbidden, metav1.StatusReasonForbidden)
	case throttled:
		lab.Refuse(w, http.StatusTooManyRequests, metav1.StatusReasonTooManyRequests)
	case serverError:
		lab.Refuse(w, http.StatusInternalServerError, metav1.StatusReasonInternalError)
	case conflict:
		lab.Refuse(w, http.StatusConflict, metav1.StatusReasonConflict)
	case expiredList:
		expired := apierrors.NewResourceExpired("the continue parameter is too old").Status()
		expired.Kind, expired.APIVersion, expired.Continue = "Status", "v1", query.Get("continue")
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusGone)
		_ = json.NewEncoder(w).Encode(expired)
	case expiredToken:
		lab.Refuse(w, http.StatusUnauthorized, metav1.StatusReasonUnauthorized)
	case lostReply:
		next.ServeHTTP(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	case restart:
		s.restartAPIServer()
		fallthrough
	default:
		next.ServeHTTP(w, r)
	}
}

func (s *schedule) restartAPIServer() {
	s.cluster.KillAPIServer()
	s.restarts.Go(func() {
		if err := s.cluster.StartAPIServer(context.Background()); err != nil {
			s.cluster.T.Error(err)
		}
	})
}

func (s *schedule) aws(call *awsproxy.Call, next awsproxy.Handler) awsproxy.Reply {
	possible := []fault{throttled, staleRead, staleRead}
	if call.IsWrite() {
		possible = []fault{throttled, lostReply, lostReply}
	}
	key := fmt.Sprint(call.Request.URL, string(call.Body))
	switch s.draw(call.IsWrite(), possible...) {
	case killed:
		return call.Fail(http.StatusForbidden, "AccessDenied", "the provider is dead")
	case throttled:
		return call.Fail(http.StatusBadRequest, "Throttling", "Rate exceeded")
	case lostReply:
		next(call)
		return call.Fail(http.StatusServiceUnavailable, "ServiceUnavailable", "the reply was lost")
	case restart:
		s.restartAPIServer()
	case staleRead:
		s.mu.Lock()
		reply, seen := s.replies[key]
		s.mu.Unlock()
		if seen {
			return reply
		}
	}
	reply := next(call)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.replies[key] = reply
	return reply
}
