package fence

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

const limit = 30 * time.Second

func TestEitherClockMakesTheLeaseStale(t *testing.T) {
	for name, test := range map[string]struct {
		monotonic, wall time.Duration
		want            error
	}{
		"just renewed":              {0, 0, nil},
		"at the limit":              {limit, limit, nil},
		"a stopped process":         {limit + 1, limit + 1, ErrStale},
		"a suspended machine":       {time.Second, time.Hour, ErrStale},
		"a wall clock that is back": {limit + 1, -time.Hour, ErrStale},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := &Fence{limit: limit, monotonic: time.Now().Add(-test.monotonic), wall: time.Now().Add(-test.wall)}
			require.Equal(t, test.want, Check(context.WithoutCancel(f.Around(t.Context()))), name)
		})
	}
}

func TestTheWallClockCarriesNoMonotonicReading(t *testing.T) {
	f := New(limit, time.Now())
	require.NotContains(t, f.wall.String(), "m=")
	f.Renewed(time.Now())
	require.NotContains(t, f.wall.String(), "m=")
}

func TestARenewalCountsFromWhenItWasSentAndReopensNoClosedFence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, sent := New(limit, time.Now()), time.Now()
		ctx := f.Around(t.Context())
		time.Sleep(time.Minute)
		f.Renewed(sent)
		require.ErrorIs(t, Check(ctx), ErrStale)
		require.NoError(t, Check(t.Context()), "a context with no Fence")

		f.Renewed(time.Now())
		require.NoError(t, Check(ctx))

		lost := errors.New("lost")
		f.Close(lost)
		f.Close(errors.New("released"))
		f.Renewed(time.Now())
		time.Sleep(time.Hour)
		require.Equal(t, lost, Check(ctx))
		require.Equal(t, time.Minute-usualGap, Outages(ctx))
	})
}

func TestAWriteThatWasSlowToConnectSendsNoBody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := New(limit, time.Now()).Around(t.Context())
		request := httptest.NewRequestWithContext(ctx, http.MethodPost, "/", strings.NewReader("terminate"))
		_, err := Send(request, func(request *http.Request) (*http.Response, error) { //nolint:bodyclose // there is no response
			time.Sleep(time.Minute)
			body, err := io.ReadAll(request.Body)
			require.Empty(t, body)
			return nil, err
		})
		require.ErrorIs(t, err, ErrStale)
	})
}
