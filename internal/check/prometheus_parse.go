package check

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"sync"

	"github.com/prometheus/prometheus/promql/parser"
)

// LongestText bounds a query and a command, since every record holds them.
const LongestText = 4096

// Service is a port of a Service, as the API server's proxy names it.
type Service struct {
	Namespace string `json:"namespace"`
	// Name is name:port, after "https:" where the port speaks TLS.
	Name string `json:"name"`
	// Path is the server's route prefix.
	Path string `json:"path,omitempty"`
}

func (s Service) String() string { return s.Namespace + "/" + s.Name + s.Path }

const dnsLabel = `[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?`

var serviceSyntax = regexp.MustCompile(`^(` + dnsLabel + `)/((?:https?:)?` + dnsLabel + `:` + dnsLabel + `)((?:/[\w~-][\w.~-]*)*)/?$`)

// ParseService reads namespace/name:port.
func ParseService(text string) (Service, error) {
	match := serviceSyntax.FindStringSubmatch(strings.TrimSpace(text))
	if match == nil {
		return Service{}, errors.New(`it does not name a Service; write namespace/name:port in lower case, as in "monitoring/prometheus:9090", ` +
			`or "monitoring/https:prometheus:web/prefix" for TLS and a route prefix`)
	}
	return Service{Namespace: match[1], Name: match[2], Path: match[3]}, nil
}

// ParseURL reads the address of a Prometheus server. Its errors never repeat the text, which may hold a credential.
func ParseURL(text string) (string, error) {
	address, err := url.Parse(strings.TrimSpace(text))
	switch {
	case strings.ContainsAny(text, "@?#"):
		return "", errors.New("it has a user, a password or parameters, which would be stored in state; " +
			"put credentials into the provider block's prometheus")
	case err != nil, address.Hostname() == "", address.Scheme != "http" && address.Scheme != "https", len(text) > LongestText:
		return "", errors.New(`it is not an address such as "https://prometheus.example.com"`)
	}
	host := strings.TrimSuffix(strings.ToLower(address.Host), map[string]string{"http": ":80", "https": ":443"}[address.Scheme])
	return address.Scheme + "://" + host + strings.TrimSuffix(strings.TrimRight(address.EscapedPath(), "/"), "/api/v1/query"), nil
}

// The server decides which experiments it allows.
var allowExperiments = sync.OnceFunc(func() {
	parser.EnableExperimentalFunctions, parser.ExperimentalDurationExpr, parser.EnableExtendedRangeSelectors = true, true, true
})

// ParseQuery reads PromQL that can return nothing, as the expression of an alerting rule does.
func ParseQuery(text string) (string, error) {
	query := strings.TrimSpace(strings.ReplaceAll(text, "\r\n", "\n"))
	if len(query) > LongestText {
		return "", fmt.Errorf("%d bytes are more than the limit of %d; move the query into a recording rule", len(query), LongestText)
	}
	allowExperiments()
	expression, err := parser.ParseExpr(query)
	if err != nil {
		return "", fmt.Errorf("it is not PromQL: %w", err)
	}
	if kind := expression.Type(); kind != parser.ValueTypeVector {
		return "", fmt.Errorf(`it gives a %s; write an instant vector that is empty while all is well, as in "up == 0"`, parser.DocumentedType(kind))
	}
	return query, nil
}
