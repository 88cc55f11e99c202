package kube

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/fence"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// memoryServer keeps the Lease as it was last written, and accepts any other call. It lets minutes pass in no time.
type memoryServer struct {
	mu     sync.Mutex
	lease  []byte
	writes map[string]int
}

// link is one run's way to the server.
type link struct {
	server *memoryServer
	name   string
	// awayUntil and slowReplies are guarded by the server's lock.
	awayUntil   time.Time
	slowReplies time.Duration
}

func (l *link) RoundTrip(request *http.Request) (*http.Response, error) {
	l.server.mu.Lock()
	away, delay := time.Now().Before(l.awayUntil), l.slowReplies
	status, body := http.StatusOK, []byte(nil)
	switch isLease := strings.Contains(request.URL.Path, "/leases"); {
	case away:
	case request.Method != http.MethodGet:
		l.server.writes[l.name]++
		if body, _ = io.ReadAll(request.Body); isLease {
			l.server.lease = body
		}
	case isLease && l.server.lease != nil:
		body = l.server.lease
	default:
		status = http.StatusNotFound
	}
	l.server.mu.Unlock()
	if away {
		return nil, errors.New("http2: client connection lost")
	}
	if request.Method != http.MethodGet {
		time.Sleep(delay)
	}
	header := http.Header{"Content-Type": {runtime.ContentTypeProtobuf}}
	return &http.Response{StatusCode: status, Header: header, Body: io.NopCloser(bytes.NewReader(body))}, nil
}

func (l *link) change(change func()) {
	l.server.mu.Lock()
	defer l.server.mu.Unlock()
	change()
}

func (l *link) cutFor(d time.Duration) { l.change(func() { l.awayUntil = time.Now().Add(d) }) }

func (l *link) writes() (count int) {
	l.change(func() { count = l.server.writes[l.name] })
	return count
}

func (s *memoryServer) connect(t *testing.T, name string, limiter flowcontrol.RateLimiter) (*Client, *link) {
	if s.writes == nil {
		s.writes = map[string]int{}
	}
	way := &link{server: s, name: name}
	client, err := NewClient(&rest.Config{Host: "http://127.0.0.1:1", Transport: way, RateLimiter: limiter})
	require.NoError(t, err)
	return client, way
}

func write(ctx context.Context, client *Client) error {
	_, err := client.CoreV1().ConfigMaps("default").Create(ctx, &corev1.ConfigMap{}, metav1.CreateOptions{})
	return err
}

func TestAnOutageDoesNotEndARun(t *testing.T) {
	for _, outage := range []time.Duration{40 * time.Second, 10 * time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			client, way := new(memoryServer).connect(t, "run", nil)
			require.NoError(t, client.WithLease(t.Context(), "run", nil, func(ctx context.Context, _ *Lease) error {
				way.cutFor(outage)
				time.Sleep(renewDeadline + time.Second)
				err := write(ctx, client)
				require.ErrorIs(t, err, fence.ErrStale)
				require.True(t, wait.Transient(err))
				return wait.Retry(ctx, func(ctx context.Context) error { return write(ctx, client) })
			}))
		})
	}
}

func TestARunThatWasReplacedWritesNothingMore(t *testing.T) {
	for says, holds := range map[string]time.Duration{`was taken by "second on `: time.Hour, "was taken and released": 0} {
		synctest.Test(t, func(t *testing.T) {
			server := new(memoryServer)
			first, way := server.connect(t, "first", nil)
			second, _ := server.connect(t, "second", nil)
			var other sync.WaitGroup
			var before int
			err := first.WithLease(t.Context(), "first", nil, func(ctx context.Context, lease *Lease) error {
				way.cutFor(5 * time.Minute)
				before = way.writes()
				other.Go(func() {
					_ = second.WithLease(t.Context(), "second", nil, func(context.Context, *Lease) error {
						if !errors.Is(fence.Check(ctx), fence.ErrStale) {
							t.Error("both runs may write")
						}
						return wait.Sleep(t.Context(), holds)
					})
				})
				err := wait.Retry(ctx, func(ctx context.Context) error { return write(ctx, first) })
				require.Error(t, err)
				<-ctx.Done()

				cleanup, cancel := wait.Cleanup(ctx)
				defer cancel()
				require.True(t, wait.Explain(write(cleanup, first)).Has(LeaseLost))
				lease.Event(cleanup, corev1.ObjectReference{}, corev1.EventTypeWarning, "Failed", "")
				return &wait.Failure{Summary: "Cannot drain", Err: err, Outcome: "Done: 1 of 2."}
			})
			other.Wait()
			require.Equal(t, before, way.writes())
			require.True(t, wait.Explain(err).Has(LeaseLost))
			require.ErrorContains(t, err, says)
			require.ErrorContains(t, err, "Done: 1 of 2.")
		})
	}
}

func TestAWriteIsCheckedAfterTheRateLimiter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, way := new(memoryServer).connect(t, "run", flowcontrol.NewTokenBucketRateLimiter(1.0/40, 1))
		require.NoError(t, client.WithLease(t.Context(), "run", nil, func(ctx context.Context, _ *Lease) error {
			require.NoError(t, write(ctx, client))
			way.cutFor(time.Minute)
			require.ErrorIs(t, write(ctx, client), fence.ErrStale)
			return nil
		}))
	})
}

func TestTheLeaseCountsFromWhenItWasAskedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, way := new(memoryServer).connect(t, "run", nil)
		way.slowReplies = renewDeadline + time.Second
		require.NoError(t, client.WithLease(t.Context(), "run", nil, func(ctx context.Context, _ *Lease) error {
			way.change(func() { way.slowReplies = 0 })
			require.ErrorIs(t, write(ctx, client), fence.ErrStale)
			return nil
		}))
	})
}

func TestCleanUpIsCoveredAndNothingAfterIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := new(memoryServer).connect(t, "run", nil)
		ctx, interrupt := context.WithCancel(t.Context())
		var cleanup context.Context
		require.NoError(t, client.WithLease(ctx, "run", nil, func(ctx context.Context, _ *Lease) error {
			interrupt()
			cleanup = context.WithoutCancel(ctx)
			time.Sleep(2 * leaseDuration)
			return write(cleanup, client)
		}))
		require.True(t, wait.Explain(write(cleanup, client)).Has("lease_released"))
	})
}
