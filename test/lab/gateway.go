package lab

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// Interceptor sees a request before the API server does. It answers itself, or calls next.
type Interceptor func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Gateway stands in front of the API server to record requests, fail them, or delay watches.
type Gateway struct {
	*httptest.Server

	mu          sync.Mutex
	interceptor Interceptor
	lag         map[string]time.Duration
	requests    []Request
	// authenticate may exchange a request's credentials for others, or refuse it.
	authenticate func(*http.Request) bool
}

// Request is one request that reached a gateway.
type Request struct {
	Method, Path string
	DryRun       bool
	// History means that it is about the ConfigMap of past runs.
	History bool
}

// RequestOf describes one.
func RequestOf(r *http.Request) Request {
	about := r.URL.Path
	if r.Method == http.MethodPost && strings.HasSuffix(about, "/configmaps") {
		body, _ := io.ReadAll(r.Body) // the API server refuses one that is cut short
		r.Body, about = io.NopCloser(bytes.NewReader(body)), string(body)
	}
	return Request{Method: r.Method, Path: r.URL.Path, DryRun: r.URL.Query().Has("dryRun"), History: strings.Contains(about, "kubecycle-history")}
}

// IsWrite reports whether the request may change something.
func (r Request) IsWrite() bool {
	return r.Method != http.MethodGet && !r.DryRun && !strings.HasSuffix(r.Path, "/selfsubjectaccessreviews")
}

// NewGateway starts a gateway that passes bearer tokens on.
func (p *ControlPlane) NewGateway() (*Gateway, error) {
	target, err := url.Parse(p.URL)
	if err != nil {
		return nil, err
	}
	transport, err := rest.TransportFor(&rest.Config{TLSClientConfig: rest.TLSClientConfig{CAData: p.Certificate}})
	if err != nil {
		return nil, err
	}
	certificate, err := tls.X509KeyPair(p.Certificate, p.Key)
	if err != nil {
		return nil, err
	}
	gateway := &Gateway{}
	quiet := log.New(io.Discard, "", 0)
	proxy := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport: transport, FlushInterval: -1, ErrorLog: quiet,
		ModifyResponse: func(response *http.Response) error {
			if address := response.Request.URL; address.Query().Get("watch") == "true" {
				response.Body = delayed(response.Body, func() time.Duration { return gateway.lagOf(path.Base(address.Path)) })
			}
			return nil
		},
	}
	gateway.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { gateway.serve(w, r, proxy) }))
	gateway.EnableHTTP2, gateway.TLS, gateway.Config.ErrorLog = true, &tls.Config{Certificates: []tls.Certificate{certificate}}, quiet
	gateway.StartTLS()
	return gateway, nil
}

func (g *Gateway) serve(w http.ResponseWriter, r *http.Request, proxy http.Handler) {
	request := RequestOf(r)
	g.mu.Lock()
	g.requests = append(g.requests, request)
	interceptor, authenticate := g.interceptor, g.authenticate
	g.mu.Unlock()
	switch {
	case authenticate != nil && !authenticate(r):
		Refuse(w, http.StatusUnauthorized, metav1.StatusReasonUnauthorized)
	case interceptor != nil:
		interceptor(w, r, proxy)
	default:
		proxy.ServeHTTP(w, r)
	}
}

// Intercept replaces the interceptor; nil removes it.
func (g *Gateway) Intercept(interceptor Interceptor) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.interceptor = interceptor
}

// Lag delays the events of watches, by resource such as "pods".
func (g *Gateway) Lag(lag map[string]time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.lag = lag
}

func (g *Gateway) lagOf(resource string) time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.lag[resource]
}

// Requests returns those seen since the last Reset.
func (g *Gateway) Requests() []Request {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.requests)
}

// Writes is Requests without the reads.
func (g *Gateway) Writes() []Request {
	return slices.DeleteFunc(g.Requests(), func(r Request) bool { return !r.IsWrite() })
}

// Reset forgets requests, lag and the interceptor.
func (g *Gateway) Reset() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.interceptor, g.lag, g.requests = nil, nil, nil
}

// Close does not wait for open watches.
func (g *Gateway) Close() {
	g.CloseClientConnections()
	g.Server.Close()
}

// Refuse answers as the API server does when it fails a request.
func Refuse(w http.ResponseWriter, code int32, reason metav1.StatusReason) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(int(code))
	_ = json.NewEncoder(w).Encode(metav1.Status{
		TypeMeta: metav1.TypeMeta{Kind: "Status", APIVersion: "v1"},
		Status:   metav1.StatusFailure, Code: code, Reason: reason, Message: http.StatusText(int(code)),
	})
}

// delayed shifts a stream in time without slowing it down.
func delayed(source io.ReadCloser, lag func() time.Duration) io.ReadCloser {
	type chunk struct {
		data []byte
		due  time.Time
	}
	chunks := make(chan chunk, 4096)
	go func() {
		defer close(chunks)
		buffer := make([]byte, 32<<10)
		for {
			n, err := source.Read(buffer)
			chunks <- chunk{slices.Clone(buffer[:n]), time.Now().Add(lag())}
			if err != nil {
				return
			}
		}
	}()
	reader, writer := io.Pipe()
	go func() {
		for next := range chunks {
			time.Sleep(time.Until(next.due))
			if _, err := writer.Write(next.data); err != nil {
				_ = source.Close()
			}
		}
		_, _ = source.Close(), writer.Close()
	}()
	return reader
}
