//go:build slow

package cluster_test

import (
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/check"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
)

func TestOnlyAQuietAnswerPasses(t *testing.T) {
	const password, token = "the-password", "the-bearer-token"
	c := fleet(t, 1, nil)
	prometheus := c.prometheus(password)
	target, err := url.Parse(prometheus.URL)
	c.Must(err)
	var strayed atomic.Bool
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strayed.Store(true) }))
	defer elsewhere.Close()
	// A gateway as hosted services have, with a route for each way in which one answers badly.
	gateway := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		route, rest, _ := strings.Cut(r.URL.Path[1:], "/")
		switch {
		case r.Header.Get("Authorization") != "Bearer "+token || r.Header.Get("X-Scope-OrgID") != "shop":
			w.WriteHeader(http.StatusUnauthorized)
		case route == "moved":
			http.Redirect(w, r, elsewhere.URL, http.StatusTemporaryRedirect)
		case route == "login":
			_, _ = io.WriteString(w, "<html>Sign in</html>")
		case route == "partial":
			_, _ = io.WriteString(w, `{"status":"success","data":{"resultType":"vector","result":[]},"warnings":["store b is down"]}`)
		case route == "echo":
			w.WriteHeader(http.StatusBadRequest)
			_, _ = io.WriteString(w, `{"status":"error","errorType":"bad_data","error":"no tenant for `+r.Header.Get("Authorization")+`"}`)
		default:
			r.URL.Path = "/" + rest
			r.SetBasicAuth(lab.PrometheusUser, password)
			httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
		}
	}))
	defer gateway.Close()

	o := gatedRoll()
	o.Servers = []check.Server{{URL: prometheus.URL, Username: lab.PrometheusUser, Password: password}, {URL: gateway.URL + "/untrusted"}}
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: gateway.Certificate().Raw})
	for _, route := range []string{"/good", "/moved", "/login", "/partial", "/echo"} {
		o.Servers = append(o.Servers,
			check.Server{URL: gateway.URL + route, BearerToken: token, Headers: map[string]string{"X-Scope-OrgID": "shop"}, CACertificate: authority})
	}
	c.AWS.Alarms.Set("quiet", "OK")
	c.AWS.Alarms.Set("new", "INSUFFICIENT_DATA")
	c.AWS.Alarms.SetComposite("any: of them", "ALARM")
	named := func(name string) check.Check { return check.Check{Name: "errors", Alarm: name} }
	service := func(name string) check.Check {
		return check.Check{Name: "latency", Prometheus: &check.Prometheus{Service: check.Service{Namespace: "shop", Name: name}, Query: "up == 0"}}
	}
	const quiet = "shop_errors > 5"
	for name, test := range map[string]struct {
		check check.Check
		code  wait.Code
		cause string
		// final means that no wait would help.
		final bool
	}{
		"an alarm":              {check: named("quiet")},
		"its ARN":               {check: named(awsproxy.AlarmARN("quiet"))},
		"another account's":     {named(strings.Replace(awsproxy.AlarmARN("quiet"), "1234", "4321", 1)), "alarm_missing", "in this account", true},
		"a missing alarm":       {named("Quiet"), "alarm_missing", "CloudWatch alarm Quiet does not exist in eu-west-1", true},
		"an alarm with no data": {named("new"), "alarm_without_data", "is in INSUFFICIENT_DATA", false},
		"a composite alarm":     {named(awsproxy.AlarmARN("any: of them")), "alarm_firing", "is in ALARM", true},
		"a query":               {check: query(prometheus.URL, quiet)},
		"text that stays text":  {query(prometheus.URL, `shop_errors{service!="a&query=b#c%+"} # why`), "query_firing", "returns 1 series", true},
		"behind a gateway":      {check: query(gateway.URL+"/good", quiet)},
		"nothing listens":       {query("http://127.0.0.1:1", quiet), "signal_unavailable", "connection refused", false},
		"another address":       {query(prometheus.URL+"/prefix", quiet), "signal_unavailable", "HTTP 401", true},
		"an unknown authority":  {query(gateway.URL+"/untrusted", quiet), "signal_unavailable", "certificate", true},
		"a redirect":            {query(gateway.URL+"/moved", quiet), "signal_unavailable", "HTTP 307", true},
		"a page for people":     {query(gateway.URL+"/login", quiet), "signal_unavailable", "HTTP 200", true},
		"half an answer":        {query(gateway.URL+"/partial", quiet), "signal_unavailable", "store b is down", false},
		"a repeated credential": {query(gateway.URL+"/echo", quiet), "query_refused", "no tenant for Bearer (hidden)", true},
		"too new a function":    {query(prometheus.URL, "histogram_avg(up) > 1"), "query_refused", "unknown function", true},
		"a missing Service":     {service("prometheus:9090"), "signal_unavailable", `services "prometheus" not found`, true},
		"a Service not granted": {service("other:9090"), "signal_unavailable", "forbidden", true},
	} {
		result, err := (&check.Answers{Signals: c.Engine(o).Signals}).Of(t.Context(), test.check)
		require.NoError(t, err, name)
		require.Equal(t, test.final, result.Failed || result.Lasting, "%s: %v", name, result.Problems)
		if test.code == "" {
			require.Empty(t, result.Problems, name)
			continue
		}
		require.True(t, result.Problems.Has(test.code), "%s: %v", name, result.Problems)
		require.Contains(t, result.Problems.Error(), test.cause, name)
		require.NotRegexp(t, password+"|"+token, result.Problems.Error(), name)
	}
	require.False(t, strayed.Load())

	for want, signal := range map[string]check.Check{
		"does not exist": named("Quiet"), "INSUFFICIENT_DATA": named("new"), "connection refused": query("http://127.0.0.1:1", quiet),
	} {
		require.Contains(t, c.PlanRoll(gatedRoll(signal)).Findings.Of(rollout.UnmetGate).Error(), want)
		c.FailAt(gatedRoll(signal), want)
	}
	require.Empty(t, c.Changes())
	require.Empty(t, c.AWS.Writes())
}
