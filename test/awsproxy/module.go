package awsproxy

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/service/iam"
)

// ServeEKSModule adds what terraform-aws-modules/eks asks for and moto lacks, until the next Reset or Intercept: AWS's managed
// policies, access entries, one Pod Identity association, the versions of add-ons, and the parameter that names the latest release.
func (p *Proxy) ServeEKSModule(release string) {
	entries := &accessEntries{byPath: map[string][]byte{}}
	p.Intercept(func(call *Call, next Handler) Reply {
		switch path := call.Request.URL.Path; {
		case call.Service == "eks" && strings.Contains(path, "/access-entries"):
			return entries.serve(call)
		case strings.HasSuffix(call.Action, "PodIdentityAssociation"):
			return entries.serveAssociation(call)
		case call.Service == "eks" && path == "/addons/supported-versions":
			return inJSON(`{"addons":[{"addonVersions":[{"addonVersion":"v1.0.0-eksbuild.1","compatibilities":[{"defaultVersion":true}]}]}]}`)
		case call.Service == "ssm" && bytes.Contains(call.Body, []byte("/release_version")):
			return inJSON(`{"Parameter":{"Name":"release_version","Type":"String","Value":"` + release + `"}}`)
		case call.Service == "iam":
			return p.managedPolicies(call, next)
		}
		return next(call)
	})
}

// managedPolicies has an empty policy of the account's stand for each of AWS's.
func (p *Proxy) managedPolicies(call *Call, next Handler) Reply {
	const ofAWS, ofAccount = "arn:aws:iam::aws:policy/", "arn:aws:iam::" + Account + ":policy/aws/"
	if name, isManaged := strings.CutPrefix(call.Form.Get("PolicyArn"), ofAWS); isManaged {
		call.Form.Set("PolicyArn", ofAccount+name)
		_, _ = p.Moto.IAM.CreatePolicy(call.Request.Context(), &iam.CreatePolicyInput{ // it may exist, and any other fault shows in the call
			PolicyName: &name, Path: new("/aws/"),
			PolicyDocument: new(`{"Version":"2012-10-17","Statement":[{"Effect":"Deny","Action":"*","Resource":"*"}]}`),
		})
	}
	reply := next(call)
	reply.Body = bytes.ReplaceAll(reply.Body, []byte(ofAccount), []byte(ofAWS))
	return reply
}

func inJSON(body string) Reply { return Reply{Status: http.StatusOK, Body: []byte(body)} }

// accessEntries gives back each entry, and the one policy of each, as it was sent.
type accessEntries struct {
	mu     sync.Mutex
	byPath map[string][]byte
}

func (e *accessEntries) serve(call *Call) Reply {
	e.mu.Lock()
	defer e.mu.Unlock()
	path, _, isPolicy := strings.Cut(call.Request.URL.Path, "/access-policies")
	if isPolicy {
		path += "/policy"
	}
	switch stored := string(e.byPath[path]); {
	case call.Request.Method == http.MethodPost:
		var entry struct{ PrincipalArn string }
		if err := json.Unmarshal(call.Body, &entry); err != nil {
			return call.Broken(err)
		}
		e.byPath[strings.TrimSuffix(path+"/"+entry.PrincipalArn, "/")] = call.Body
	case call.Request.Method == http.MethodDelete:
		delete(e.byPath, path)
	case stored == "":
		return call.Fail(http.StatusNotFound, "ResourceNotFoundException", "No access entry at "+path)
	case isPolicy:
		return inJSON(`{"associatedAccessPolicies":[` + stored + `]}`)
	default:
		return inJSON(`{"accessEntry":` + stored + `}`)
	}
	return inJSON(`{}`)
}

func (e *accessEntries) serveAssociation(call *Call) Reply {
	const key = "association"
	e.mu.Lock()
	defer e.mu.Unlock()
	if call.Request.Method == http.MethodPost {
		cluster := strings.Split(call.Request.URL.Path, "/")[2]
		e.byPath[key] = bytes.Replace(call.Body, []byte("{"), fmt.Appendf(nil, `{"associationId":"a-lab","clusterName":%q,`, cluster), 1)
	}
	return inJSON(`{"association":` + string(e.byPath[key]) + `}`)
}
