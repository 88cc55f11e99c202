package check

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Server holds the credentials for one Prometheus. They come from the provider block, which is in no state and no record.
type Server struct {
	// URL is as ParseURL gives it.
	URL                             string
	BearerToken, Username, Password string
	Headers                         map[string]string
	CACertificate                   []byte
}

func (s Server) header() http.Header {
	header := http.Header{}
	for name, value := range s.Headers {
		header.Set(name, value)
	}
	if s.BearerToken != "" {
		header.Set("Authorization", "Bearer "+s.BearerToken)
	} else if s.Username != "" {
		header.Set("Authorization", "Basic "+s.basic())
	}
	return header
}

func (s Server) basic() string {
	return base64.StdEncoding.EncodeToString([]byte(s.Username + ":" + s.Password))
}

// withoutSecrets is for what a server has said, since one that refuses a credential may repeat it.
func (s Server) withoutSecrets(text string) string {
	secrets := []string{s.basic(), s.BearerToken, s.Password}
	for _, value := range s.Headers {
		secrets = append(secrets, value)
	}
	for _, secret := range secrets {
		if len(secret) >= 6 { // a shorter one would match by chance
			text = strings.ReplaceAll(text, secret, "(hidden)")
		}
	}
	return excerpt(text)
}

func (s Server) transport() http.RoundTripper {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}
	if s.CACertificate != nil {
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(s.CACertificate)
	}
	return transport
}

// serverAt gives no credential to an address that the provider block does not name.
func (s Signals) serverAt(address string) Server {
	for _, server := range s.Servers {
		if server.URL == address {
			return server
		}
	}
	return Server{URL: address}
}

// reading turns the client's POST into a GET, which a role that only reads may send through the API server's proxy.
type reading struct {
	api.Client
	header http.Header
	// status is that of the answer, if there was one.
	status int
}

func (r *reading) Do(ctx context.Context, post *http.Request) (*http.Response, []byte, error) {
	get := &http.Request{Method: http.MethodGet, URL: new(*post.URL), Header: r.header}
	if post.Body != nil {
		form, _ := io.ReadAll(post.Body) // it is in memory
		get.URL.RawQuery = string(form)
	}
	response, body, err := r.Client.Do(ctx, get)
	if response != nil {
		r.status = response.StatusCode
	}
	return response, body, err
}

func (s Signals) query(ctx context.Context, c Check) Result {
	server, name := s.serverAt(c.Prometheus.URL), c.Prometheus.URL
	// A redirect would take the credentials to another address.
	client := &http.Client{Transport: server.transport(), CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	if service := c.Prometheus.Service; service != (Service{}) {
		server, name = Server{URL: s.Kube.ServiceProxyURL(service.Namespace, service.Name) + service.Path}, "Service "+service.String()
		client.Transport = s.Kube.Transport
	}
	var value model.Value
	var warnings promv1.Warnings
	var err error
	connection := &reading{header: server.header()}
	if connection.Client, err = api.NewClient(api.Config{Address: server.URL, Client: client}); err == nil {
		value, warnings, err = promv1.NewAPI(connection).Query(ctx, c.Prometheus.Query, time.Time{}) // by the server's clock
	}
	series, isVector := value.(model.Vector)
	switch what := "Prometheus at " + name; {
	case err != nil:
		return c.unanswered(what, server.withoutSecrets(causeOf(err)), connection.status, err)
	case !isVector:
		return Result{Lasting: true, Problems: c.problem("query_refused", what+" returns no instant vector", "Correct the query.")}
	case len(series) > 0:
		var found []string
		for _, sample := range series {
			found = append(found, sample.Metric.String()+" = "+sample.Value.String())
		}
		return Result{Failed: true, Problems: c.problem("query_firing", fmt.Sprintf("the query %s returns %d series: %s",
			excerpt(c.Prometheus.Query), len(series), server.withoutSecrets(wait.Names(found))), fixTheCause)}
	case len(warnings) > 0: // as when one of several stores does not answer
		return Result{Problems: c.problem("signal_unavailable",
			what+" may have left something out: "+server.withoutSecrets(warnings[0]), "Clear the cause of that warning, then apply again to continue.")}
	}
	return Result{}
}

// causeOf leaves out the request's address, and any body but the API server's Status.
func causeOf(err error) string {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err.Error()
	}
	refusal, ok := errors.AsType[*promv1.Error](err)
	if !ok {
		return err.Error()
	}
	var status metav1.Status
	if json.Unmarshal([]byte(refusal.Detail), &status) == nil && status.Kind == "Status" {
		return status.Message
	}
	return refusal.Msg
}

func (c Check) unanswered(what, cause string, status int, err error) Result {
	remedy, lasting := "Check the address, and that Prometheus runs, then apply again to continue.", false
	switch status {
	case http.StatusBadRequest, http.StatusUnprocessableEntity:
		return Result{Lasting: true, Problems: c.problem("query_refused", what+" refuses the query: "+cause, "Correct the query.")}
	case http.StatusUnauthorized, http.StatusForbidden:
		remedy, lasting = "Give the provider block's prometheus an entry with this url and its credentials.", true
		if c.Prometheus.URL == "" {
			remedy = "Grant get on services/proxy, as examples/permissions/rbac-checks.yaml does."
		}
	case 0:
		lasting = !wait.Transient(err)
	default:
		lasting = status < http.StatusInternalServerError && status != http.StatusTooManyRequests && status != http.StatusRequestTimeout
	}
	if status != 0 {
		cause = fmt.Sprintf("HTTP %d: %s", status, cause)
	}
	return Result{Lasting: lasting, Problems: c.problem("signal_unavailable", what+" gives no answer: "+cause, remedy)}
}
