package kube

import (
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
)

const connectionRefused = 0

// scripted answers with each status in turn, then with the last for ever, and keeps the bodies that it got.
type scripted struct {
	statuses []int
	bodies   []string
}

func (s *scripted) RoundTrip(request *http.Request) (*http.Response, error) {
	status := s.statuses[min(len(s.bodies), len(s.statuses)-1)]
	body, err := io.ReadAll(request.Body)
	if s.bodies = append(s.bodies, string(body)); status == connectionRefused {
		return nil, syscall.ECONNREFUSED
	}
	return &http.Response{StatusCode: status, Body: http.NoBody}, err
}

func TestOnlyARefusalThatSaysNothingOfTheCallerIsRepeated(t *testing.T) {
	for name, test := range map[string]struct {
		statuses      []int
		status, sends int
	}{
		"an expired token":         {[]int{401, 200}, 200, 2},
		"a wrong token":            {[]int{401}, 401, 2},
		"a denial":                 {[]int{403, 200}, 403, 1},
		"a server that starts":     {[]int{connectionRefused, 403, 403, 200}, 200, 4},
		"a denial after an outage": {[]int{connectionRefused, 403}, 403, 47},
	} {
		synctest.Test(t, func(t *testing.T) {
			server := &scripted{statuses: test.statuses}
			client, status := http.Client{Transport: &secondChance{next: server}}, connectionRefused
			for status == connectionRefused {
				if response, err := client.Post("http://127.0.0.1:1", "", strings.NewReader("patch")); err == nil {
					status = response.StatusCode
					require.NoError(t, response.Body.Close())
				}
			}
			require.Equal(t, test.status, status, name)
			require.Equal(t, strings.Repeat("patch", test.sends), strings.Join(server.bodies, ""), name)
		})
	}
}
