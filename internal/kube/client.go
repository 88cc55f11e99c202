// Package kube connects to a cluster and holds what every engine needs of it: paged lists,
// node and pod facts, Events, stored records and the Lease.
package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/version"
	apiversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
	"k8s.io/client-go/util/flowcontrol"
)

// Name is the provider's name in a cluster: field manager, Event source and Lease.
const Name = "kubecycle"

// The default limit on requests to the API server.
const (
	DefaultQPS   = 100
	DefaultBurst = 200
)

const requestTimeout = time.Minute

// Client is a connection to one cluster.
type Client struct {
	kubernetes.Interface
	Dynamic  dynamic.Interface
	Metadata metadata.Interface
	// Transport adds the connection's credentials to whatever it sends, so it is only for a ServiceProxyURL.
	Transport http.RoundTripper

	// unthrottled renews the Lease, which must not queue behind a large batch.
	unthrottled kubernetes.Interface
	// watches is nil unless the client is Watching.
	watches *watches
}

// NewClient builds the clients without calling the cluster. They share config's rate limiter.
func NewClient(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	config.UserAgent = Name
	config.Timeout = cmp.Or(config.Timeout, requestTimeout)
	config.WrapTransport = transport.Wrappers(func(next http.RoundTripper) http.RoundTripper { return wire{next} }, config.WrapTransport)
	config.ContentType = runtime.ContentTypeProtobuf
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	if config.RateLimiter == nil {
		config.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(DefaultQPS, DefaultBurst)
	}
	unlimited := rest.CopyConfig(config)
	unlimited.RateLimiter = flowcontrol.NewFakeAlwaysRateLimiter()

	var client Client
	httpClient, err := rest.HTTPClientFor(config)
	if err == nil {
		httpClient.Transport = impatient{&secondChance{next: httpClient.Transport}}
		client.Transport = httpClient.Transport
		client.Interface, err = kubernetes.NewForConfigAndClient(config, httpClient)
	}
	if err == nil {
		client.unthrottled, err = kubernetes.NewForConfigAndClient(unlimited, httpClient)
	}
	if err == nil {
		client.Dynamic, err = dynamic.NewForConfigAndClient(config, httpClient)
	}
	if err == nil {
		client.Metadata, err = metadata.NewForConfigAndClient(config, httpClient)
	}
	if err != nil {
		return nil, fmt.Errorf("set up the Kubernetes client: %w", err)
	}
	return &client, nil
}

// ClusterUID tells one cluster from another, also behind the same address.
func (c *Client) ClusterUID(ctx context.Context) (string, error) {
	namespace, err := c.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	if err != nil {
		return "", fmt.Errorf("identify the cluster: %w", err)
	}
	return string(namespace.UID), nil
}

// ServerVersion is the API server's.
func (c *Client) ServerVersion(ctx context.Context) (*version.Version, error) {
	var info apiversion.Info
	body, err := c.Discovery().RESTClient().Get().AbsPath("/version").SetHeader("Accept", runtime.ContentTypeJSON).DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(body, &info)
	}
	if err != nil {
		return nil, fmt.Errorf("read the API server's version: %w", err)
	}
	return version.ParseGeneric(info.GitVersion)
}
