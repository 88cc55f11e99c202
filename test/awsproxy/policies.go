package awsproxy

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
)

// Policies holds the provider's calls to IAM policies, and allows nothing until it is told to. It goes by actions alone, unless
// it is told to enforce the conditions on resources' tags too.
type Policies struct {
	moto *Client

	mu sync.Mutex
	// allowed gives, for each statement that has an action, the tags that it asks of a resource.
	allowed     map[string][]map[string]string
	denied      map[string]bool
	enforceTags bool
}

type statement struct {
	Action    []string
	Condition struct{ StringEquals map[string]string }
}

// EnforceTags lasts until the next Allow.
func (p *Policies) EnforceTags() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.enforceTags = true
}

// Allow replaces what the provider may do with what these policy documents allow.
func (p *Policies) Allow(files ...string) error {
	allowed := map[string][]map[string]string{}
	for _, file := range files {
		var policy struct{ Statement []statement }
		content, err := os.ReadFile(file)
		if err == nil {
			err = json.Unmarshal(content, &policy)
		}
		if err != nil {
			return fmt.Errorf("read the policy %s: %w", file, err)
		}
		for _, statement := range policy.Statement {
			for _, action := range statement.Action {
				allowed[action] = append(allowed[action], statement.Condition.StringEquals)
			}
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.allowed, p.enforceTags = allowed, false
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

func (p *Policies) permits(action string, call *Call) bool {
	p.mu.Lock()
	statements, enforceTags := p.allowed[action], p.enforceTags
	p.mu.Unlock()
	permitted := slices.ContainsFunc(statements, func(wanted map[string]string) bool {
		differs := func(tags map[string]string) bool { return !meets(tags, wanted) }
		return !enforceTags || len(wanted) == 0 || !slices.ContainsFunc(p.moto.tagsOfResources(call), differs)
	})
	if !permitted {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.denied[action] = true
	}
	return permitted
}

func meets(tags, conditions map[string]string) bool {
	for key, value := range conditions {
		if tags[strings.TrimPrefix(key, "aws:ResourceTag/")] != value {
			return false
		}
	}
	return true
}

func (p *Policies) layer(call *Call, next Handler) Reply {
	action := call.Service + ":" + call.Action
	if call.Service == "apigateway" {
		action = call.Service + ":" + call.Request.Method
	}
	// What STS allows is a matter of the role's trust policy.
	if !call.IsByProvider() || call.Service == "sts" || p.permits(action, call) {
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
