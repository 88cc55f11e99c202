package awsproxy

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"sync"
)

// Policies holds the provider's calls to IAM policies. It goes by actions alone, and allows nothing until it is told to.
type Policies struct {
	mu              sync.Mutex
	allowed, denied map[string]bool
}

// Allow replaces what the provider may do with what these policy documents allow.
func (p *Policies) Allow(files ...string) error {
	allowed := map[string]bool{}
	for _, file := range files {
		var policy struct{ Statement []struct{ Action []string } }
		content, err := os.ReadFile(file)
		if err == nil {
			err = json.Unmarshal(content, &policy)
		}
		if err != nil {
			return fmt.Errorf("read the policy %s: %w", file, err)
		}
		for _, statement := range policy.Statement {
			for _, action := range statement.Action {
				allowed[action] = true
			}
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.allowed = allowed
	return nil
}

// Withhold takes actions out of what is allowed, until the next Allow.
func (p *Policies) Withhold(actions ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, action := range actions {
		delete(p.allowed, action)
	}
}

// TakeDenied returns the actions that were refused since the last call.
func (p *Policies) TakeDenied() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	denied := slices.Sorted(maps.Keys(p.denied))
	p.denied = map[string]bool{}
	return denied
}

func (p *Policies) permits(action string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.allowed[action] {
		p.denied[action] = true
	}
	return p.allowed[action]
}

func (p *Policies) layer(call *Call, next Handler) Reply {
	action := call.Service + ":" + call.Action
	if call.Service == "apigateway" {
		action = call.Service + ":" + call.Request.Method
	}
	// What STS allows is a matter of the role's trust policy.
	if !call.IsByProvider() || call.Service == "sts" || p.permits(action) {
		return next(call)
	}
	code := "AccessDenied"
	if call.Service == "ec2" {
		code = "UnauthorizedOperation"
	} else if call.speaksJSON() {
		code = "AccessDeniedException"
	}
	return call.Fail(http.StatusForbidden, code, "User: arn:aws:iam::"+Account+":user/kubecycle is not authorized to perform: "+action+
		" because no identity-based policy allows the "+action+" action")
}
