package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Rule is an RBAC rule for one resource, which may name a subresource, as in pods/eviction.
type Rule struct {
	Group, Resource string
	Verbs           []string
	// Namespace and Name are empty for all.
	Namespace, Name string
}

// Allow returns a rule for the whole cluster.
func Allow(group, resource string, verbs ...string) Rule {
	return Rule{Group: group, Resource: resource, Verbs: verbs}
}

// InSystem narrows the rule to kube-system and, unless name is empty, to one object there.
func (r Rule) InSystem(name string) Rule {
	r.Namespace, r.Name = metav1.NamespaceSystem, name
	return r
}

// Missing says that the provider lacks the rule, in a form that can be pasted into a role.
func (r Rule) Missing() wait.Problem {
	cause := fmt.Sprintf("lacks the rule {apiGroups: [%q], resources: [%q], ", r.Group, r.Resource)
	if r.Name != "" {
		cause += fmt.Sprintf("resourceNames: [%q], ", r.Name)
	}
	cause += "verbs: [" + strings.Join(r.Verbs, ", ") + "]}"
	if r.Namespace != "" {
		cause += " in namespace " + r.Namespace
	}
	return wait.Problem{
		Code: wait.Denied, Object: "The provider's Kubernetes user", Cause: cause,
		Remedy: "Add those rules to its role, or grant the roles in examples/permissions, then run again.",
	}
}

// LeaseRules are what taking the Lease needs.
func LeaseRules() []Rule {
	return []Rule{
		Allow("coordination.k8s.io", "leases", "create").InSystem(""),
		Allow("coordination.k8s.io", "leases", "get", "update").InSystem(Name),
	}
}

// RecordRules are what writing a ConfigMap of records needs.
func RecordRules(name string) []Rule {
	return []Rule{
		Allow("", "configmaps", "create").InSystem(""),
		Allow("", "configmaps", "get", "update", "delete").InSystem(name),
	}
}

// Lacks asks the API server which of the rules this client does not have.
func (c *Client) Lacks(ctx context.Context, rules ...Rule) (wait.Problems, error) {
	var single []Rule
	for _, rule := range merged(rules) {
		for _, verb := range rule.Verbs {
			rule.Verbs = []string{verb}
			single = append(single, rule)
		}
	}
	denied, err := wait.Collect(ctx, single, func(ctx context.Context, rule Rule) ([]Rule, error) {
		if allowed, err := c.may(ctx, rule); allowed || err != nil {
			return nil, err
		}
		return []Rule{rule}, nil
	})
	var missing wait.Problems
	for _, rule := range merged(denied) {
		missing = append(missing, rule.Missing())
	}
	return missing, err
}

// LacksAtPlan leaves out the writes for a user who can change nothing, since another one applies the plan.
func (c *Client) LacksAtPlan(ctx context.Context, reads, writes []Rule) (wait.Problems, error) {
	signs := []Rule{Allow("", "nodes", "patch"), Allow("coordination.k8s.io", "leases", "update").InSystem(Name)}
	missing, err := c.Lacks(ctx, signs...)
	switch {
	case err != nil:
		return nil, err
	case len(missing) == len(signs):
		return c.Lacks(ctx, reads...)
	}
	return c.Lacks(ctx, slices.Concat(reads, writes)...)
}

// Require refuses work that could only get half-way.
func (c *Client) Require(ctx context.Context, rules []Rule) error {
	missing, err := c.Lacks(ctx, rules...)
	return cmp.Or(RefuseWithout(missing), err)
}

// RefuseWithout is nil if no permission is missing.
func RefuseWithout(missing wait.Problems) error {
	if len(missing) == 0 {
		return nil
	}
	return &wait.Failure{Summary: "The provider lacks permissions", Err: missing, Outcome: "This run changed nothing."}
}

// AllMissing turns one refused request into all of the rules that are missing, so that one edit of the role is enough.
// It returns any other error as it is.
func (c *Client) AllMissing(ctx context.Context, refusal error, rules []Rule) error {
	if !apierrors.IsForbidden(refusal) {
		return refusal
	}
	if missing, err := c.Lacks(ctx, rules...); err == nil && len(missing) > 0 {
		return missing
	}
	return refusal
}

// merged has one rule for each resource, with each verb once.
func merged(rules []Rule) []Rule {
	var all []Rule
	for _, rule := range rules {
		i := slices.IndexFunc(all, func(other Rule) bool {
			return other.Group == rule.Group && other.Resource == rule.Resource && other.Namespace == rule.Namespace && other.Name == rule.Name
		})
		if i < 0 {
			all = append(all, rule)
			continue
		}
		verbs := slices.Concat(all[i].Verbs, rule.Verbs)
		slices.Sort(verbs)
		all[i].Verbs = slices.Compact(verbs)
	}
	return all
}

// may reviews a rule with one verb.
func (c *Client) may(ctx context.Context, rule Rule) (allowed bool, err error) {
	resource, subresource, _ := strings.Cut(rule.Resource, "/")
	review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
		ResourceAttributes: &authorizationv1.ResourceAttributes{
			Verb: rule.Verbs[0], Group: rule.Group, Resource: resource, Subresource: subresource, Namespace: rule.Namespace, Name: rule.Name,
		},
	}}
	err = wait.Retry(ctx, func(ctx context.Context) error {
		answer, err := c.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
		if err != nil {
			return fmt.Errorf("check the permission to %s %s: %w", rule.Verbs[0], rule.Resource, err)
		}
		allowed = answer.Status.Allowed
		return nil
	})
	return allowed, err
}
