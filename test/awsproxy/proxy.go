// Package awsproxy stands in front of moto and adds the documented AWS behaviour that moto
// lacks. It also records calls and lets a test fail or delay them.
package awsproxy

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
)

// The account and region that moto answers for.
const (
	Account = "123456789012"
	Region  = "eu-west-1"
)

// Call is one request to AWS.
type Call struct {
	// Service is the IAM prefix, such as ec2, and Action the operation, such as DescribeInstances.
	Service, Action string
	// Form holds the parameters of the query protocols. A changed Form is what gets forwarded.
	Form url.Values
	// Request and Body are as received.
	Request *http.Request
	Body    []byte
}

// IsWrite reports whether the call may change something.
func (c *Call) IsWrite() bool {
	return !c.isDryRun() && !slices.ContainsFunc([]string{"Describe", "List", "Get"}, func(verb string) bool { return strings.HasPrefix(c.Action, verb) })
}

func (c *Call) isDryRun() bool { return c.Form.Get("DryRun") == "true" }

// list reads a numbered parameter, given as a format such as "Filter.%d.Name".
func (c *Call) list(format string) []string {
	var values []string
	for i := 1; c.Form.Has(fmt.Sprintf(format, i)); i++ {
		values = append(values, c.Form.Get(fmt.Sprintf(format, i)))
	}
	return values
}

// Reply is AWS's answer.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte
}

// Handler answers a call.
type Handler func(*Call) Reply

// Layer answers a call itself, or passes it to next.
type Layer func(call *Call, next Handler) Reply

// Proxy is the endpoint that the provider talks to.
type Proxy struct {
	*httptest.Server
	// Moto bypasses the proxy.
	Moto *cloud.Client
	// Inside is for controllers and for AWS itself: its calls are neither recorded nor intercepted.
	Inside *cloud.Client
	// Instances follows the running instances.
	Instances *Instances
	// Interfaces holds the network interfaces.
	Interfaces *Interfaces

	motoURL string

	mu          sync.Mutex
	layers      []Layer
	interceptor Layer
	calls       []*Call
}

// Start serves on loopback until Close.
func Start(ctx context.Context, motoURL string) (*Proxy, error) {
	moto, err := NewClient(ctx, motoURL)
	if err != nil {
		return nil, err
	}
	proxy := &Proxy{Moto: moto, motoURL: motoURL, Instances: &Instances{moto: moto}, Interfaces: &Interfaces{}}
	proxy.forget()
	proxy.Server = httptest.NewServer(http.HandlerFunc(proxy.serve))
	proxy.Inside, err = newClient(ctx, proxy.URL, insideKey)
	return proxy, err
}

const insideKey = "inside"

// forget starts every layer afresh. The first layer sees a call first.
func (p *Proxy) forget() {
	p.Instances.forget()
	p.Interfaces.forget()
	p.Instances.Listen(p.Interfaces.followInstance)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.interceptor, p.calls = nil, nil
	p.layers = []Layer{
		p.Instances.follow, p.Interfaces.layer(p), p.dependencies, p.balancers,
		newRefreshes().layer, newClusters(p).layer, p.nodeGroups, newAddons().layer,
	}
}

// NewClient connects to moto or to a proxy with dummy keys.
func NewClient(ctx context.Context, endpoint string) (*cloud.Client, error) {
	return newClient(ctx, endpoint, "lab")
}

func newClient(ctx context.Context, endpoint, key string) (*cloud.Client, error) {
	return cloud.NewClient(ctx, cloud.Config{
		Region: Region, AccessKey: key, SecretKey: "lab",
		Endpoints: cloud.Endpoints{AutoScaling: endpoint, EC2: endpoint, EKS: endpoint, ELB: endpoint, ELBv2: endpoint, STS: endpoint},
	})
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
	} else if call.Form, err = url.ParseQuery(string(body)); err == nil {
		call.Action = call.Form.Get("Action")
	}

	p.mu.Lock()
	layers := p.layers
	if !strings.Contains(r.Header.Get("Authorization"), "Credential="+insideKey+"/") {
		p.calls = append(p.calls, call)
		layers = append([]Layer{p.interceptor}, layers...)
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

// Fail is an error in the protocol of the call's service.
func (c *Call) Fail(status int, code, message string) Reply {
	detail := fmt.Sprintf("<Error><Code>%s</Code><Message>%s</Message></Error>", code, html.EscapeString(message))
	switch c.Service {
	case "eks":
		body, _ := json.Marshal(map[string]string{"message": message})
		return Reply{Status: status, Header: http.Header{"X-Amzn-Errortype": {code}}, Body: body}
	case "ec2":
		return Reply{Status: status, Body: []byte("<Response><Errors>" + detail + "</Errors></Response>")}
	default:
		return Reply{Status: status, Body: []byte("<ErrorResponse>" + detail + "</ErrorResponse>")}
	}
}

// Broken reports a fault in the proxy itself.
func (c *Call) Broken(err error) Reply {
	return c.Fail(http.StatusBadRequest, "LabProxyError", err.Error())
}

// Result is a success in the query protocol of Auto Scaling and load balancing.
func (c *Call) Result(content string) Reply {
	return Reply{Status: http.StatusOK, Body: fmt.Appendf(nil, "<%[1]sResponse><%[1]sResult>%[2]s</%[1]sResult></%[1]sResponse>", c.Action, content)}
}
