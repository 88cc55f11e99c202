package kube

import (
	"context"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"net/url"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
)

// Host is the name and port that the client calls.
func (c *Client) Host() string { return c.CoreV1().RESTClient().Get().URL().Host }

// Serves reports whether this is the cluster with that endpoint and base64 certificate
// authority. Behind a tunnel or a proxy the address differs, and the authority decides.
func (c *Client) Serves(ctx context.Context, endpoint, authority string) (bool, error) {
	if address, err := url.Parse(endpoint); err == nil && strings.EqualFold(address.Host, c.Host()) {
		return true, nil
	}
	published, err := c.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, "kube-root-ca.crt", metav1.GetOptions{})
	if err != nil {
		return false, fmt.Errorf("read the cluster's certificate authority: %w", err)
	}
	// What does not parse matches nothing.
	decoded, _ := base64.StdEncoding.DecodeString(authority)
	expected, _ := cert.ParseCertsPEM(decoded)
	actual, _ := cert.ParseCertsPEM([]byte(published.Data["ca.crt"]))
	return slices.ContainsFunc(expected, func(one *x509.Certificate) bool { return slices.ContainsFunc(actual, one.Equal) }), nil
}
