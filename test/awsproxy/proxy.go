// Package awsproxy stands in front of moto and adds the documented AWS behaviour that moto
// lacks. It also holds the provider to IAM policies, records calls, and lets a test fail or delay them.
package awsproxy

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// The account and region that moto answers for.
const (
	Account = "123456789012"
	Region  = "eu-west-1"
)

// Proxy is the endpoint that the provider talks to.
type Proxy struct {
	*httptest.Server
	// Moto bypasses the proxy.
	Moto *Client
	// Inside is for controllers and for AWS itself: its calls are neither recorded, limited nor intercepted.
	Inside *Client
	// Instances follows the running instances.
	Instances *Instances
	// Interfaces holds the network interfaces.
	Interfaces *Interfaces
	Scaling    *Scaling
	Targets    *Targets
	Links      *Links
	Alarms     *Alarms
	// Policies outlast a Reset.
	Policies *Policies

	motoURL string
	backing Backing

	mu          sync.Mutex
	layers      []Layer
	rates       *rates
	interceptor Layer
	calls       []*Call
}

// Backing is the Kubernetes behind EKS.
type Backing struct {
	// Endpoint and Authority are those of a cluster that has no tags for them.
	Endpoint, Authority string
	// Launch returns the name of a new Auto Scaling group.
	Launch func(context.Context, NodeGroup) (string, error)
	// UpdateVPCCNI installs a version of that add-on.
	UpdateVPCCNI func(ctx context.Context, version string, preserve bool) error
}

// Start serves on loopback until Close.
func Start(motoURL string, backing Backing) *Proxy {
	moto := newClient(motoURL)
	proxy := &Proxy{
		Moto: moto, Instances: &Instances{moto: moto}, Interfaces: &Interfaces{}, Links: &Links{}, Alarms: &Alarms{},
		Policies: &Policies{moto: moto}, Targets: &Targets{moto: moto}, motoURL: motoURL, backing: backing,
	}
	proxy.Scaling = &Scaling{proxy: proxy}
	proxy.Instances.scaling = proxy.Scaling
	proxy.forget()
	proxy.Server = httptest.NewServer(http.HandlerFunc(proxy.serve))
	proxy.Inside = newClient(proxy.URL)
	return proxy
}

// forget starts every layer afresh. The first layer sees a call first.
func (p *Proxy) forget() {
	p.Instances.forget()
	p.Scaling.forget()
	p.Targets.forget()
	p.Interfaces.forget()
	p.Links.Clear()
	p.Alarms.forget()
	p.Policies.TakeDenied()
	p.Instances.Listen(p.Interfaces.followInstance)
	p.Instances.Listen(p.Scaling.follow)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.interceptor, p.calls, p.rates = nil, nil, newRates()
	clusters := newClusters(p)
	p.layers = []Layer{
		p.fleets, p.Scaling.layer, p.Instances.passThrough, p.Instances.follow, p.Interfaces.layer(p), p.dependencies, p.Links.layer, p.balancers,
		p.Targets.layer, newRefreshes().layer, clusters.layer, (&nodeGroups{clusters: clusters, byPath: map[string]nodeGroup{}}).layer,
		newAddons(p.backing).layer,
		p.Alarms.layer,
	}
}

// Reset empties the account.
func (p *Proxy) Reset() error {
	p.forget()
	response, err := http.Post(p.motoURL+"/moto-api/reset", "", nil)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// Intercept puts a layer before all others, in place of the last one; nil removes it.
func (p *Proxy) Intercept(layer Layer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.interceptor = layer
}

// Calls returns those seen since the last Reset.
func (p *Proxy) Calls() []*Call {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.calls)
}

// Writes is Calls without the reads and the dry runs.
func (p *Proxy) Writes() []*Call {
	return slices.DeleteFunc(p.Calls(), func(call *Call) bool { return !call.IsWrite() })
}

var credentialScope = regexp.MustCompile(`Credential=[^/]+/[^/]+/[^/]+/([^/]+)/`)

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	call := &Call{Service: "sts", Request: r, Body: body} // only AssumeRoleWithWebIdentity is unsigned
	if scope := credentialScope.FindStringSubmatch(r.Header.Get("Authorization")); scope != nil {
		call.Service = scope[1]
	}
	if call.Service == "eks" {
		call.Action = eksAction(r)
	} else if call.Service == "monitoring" {
		call.Service, call.Action = "cloudwatch", path.Base(r.URL.Path)
	} else if call.Service == "apigateway" && r.Method == http.MethodGet && r.URL.Path == "/vpclinks" {
		call.Action = "GetVpcLinks"
	} else if call.Form, err = url.ParseQuery(string(body)); err == nil {
		call.Action = call.Form.Get("Action")
	}

	p.mu.Lock()
	layers := p.layers
	if !strings.Contains(r.Header.Get("Authorization"), "Credential="+InsideKey+"/") {
		p.calls = append(p.calls, call)
		layers = append([]Layer{p.interceptor, p.Policies.layer, p.rates.layer}, layers...)
	}
	p.mu.Unlock()
	handler := Handler(p.forward)
	for _, layer := range slices.Backward(layers) {
		if next := handler; layer != nil {
			handler = func(call *Call) Reply { return layer(call, next) }
		}
	}
	reply := handler(call)
	maps.Copy(w.Header(), reply.Header)
	w.Header().Del("Content-Length")
	w.WriteHeader(reply.Status)
	_, _ = w.Write(reply.Body)
}

func (p *Proxy) forward(call *Call) Reply {
	body := call.Body
	if call.Form.Has("Action") {
		body = []byte(call.Form.Encode())
	}
	request, err := http.NewRequest(call.Request.Method, p.motoURL+call.Request.URL.RequestURI(), bytes.NewReader(body))
	if err != nil {
		return call.Broken(err)
	}
	request.Header = call.Request.Header.Clone()
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return call.Broken(err)
	}
	defer func() { _ = response.Body.Close() }()
	if body, err = io.ReadAll(response.Body); err != nil {
		return call.Broken(err)
	}
	return Reply{Status: response.StatusCode, Header: response.Header, Body: body}
}
