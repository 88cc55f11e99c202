package labtest

import (
	"context"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
)

// WithholdInAWS takes actions out of the shipped IAM policies, for the rest of the test.
func (c *Cluster) WithholdInAWS(actions ...string) {
	c.AWS.Policies.Withhold(actions...)
	c.mayBeDenied = append(c.mayBeDenied, actions...)
}

// Withhold takes a rule out of the shipped roles, and returns once that is in force. Restore gives all of them back.
func (c *Cluster) Withhold(rule kube.Rule) (restore func()) {
	c.T.Helper()
	ctx := c.T.Context()
	c.editRoles(func(rules []rbacv1.PolicyRule) []rbacv1.PolicyRule { return without(rules, rule) })
	systemRoles := c.Kube.RbacV1().Roles(metav1.NamespaceSystem)
	role, err := systemRoles.Get(ctx, "kubecycle-apply", metav1.GetOptions{})
	c.Must(err)
	role.Rules = without(role.Rules, rule)
	_, err = systemRoles.Update(ctx, role, metav1.UpdateOptions{})
	c.Must(err)
	lacks := func() bool {
		missing, err := c.Client.Lacks(ctx, rule)
		return err == nil && slices.Contains(missing, rule.Missing())
	}
	c.Eventually("the rule is withheld", lacks)
	return func() {
		c.Must(c.GrantRoles(context.WithoutCancel(ctx)))
		c.Eventually("the rule is back", func() bool { return !lacks() })
	}
}

// GrantOnly replaces the rules of the shipped ClusterRoles, and returns once that is in force.
func (c *Cluster) GrantOnly(rules []kube.Rule) {
	c.T.Helper()
	var only []rbacv1.PolicyRule
	for _, rule := range rules {
		only = append(only, rbacv1.PolicyRule{APIGroups: []string{rule.Group}, Resources: []string{rule.Resource}, Verbs: rule.Verbs})
	}
	c.editRoles(func([]rbacv1.PolicyRule) []rbacv1.PolicyRule { return only })
	c.Eventually("the other rules are gone", func() bool {
		missing, err := c.Client.Lacks(c.T.Context(), kube.Allow("", "services", "delete"), kube.Allow("batch", "cronjobs", "list"))
		return err == nil && len(missing) == 2
	})
}

func (c *Cluster) editRoles(change func([]rbacv1.PolicyRule) []rbacv1.PolicyRule) {
	c.T.Helper()
	clusterRoles := c.Kube.RbacV1().ClusterRoles()
	roles, err := clusterRoles.List(c.T.Context(), metav1.ListOptions{})
	c.Must(err)
	for _, role := range roles.Items {
		if strings.HasPrefix(role.Name, "kubecycle-") {
			role.Rules = change(role.Rules)
			_, err := clusterRoles.Update(c.T.Context(), &role, metav1.UpdateOptions{})
			c.Must(err)
		}
	}
}

// without returns one rule for each resource.
func without(rules []rbacv1.PolicyRule, withheld kube.Rule) []rbacv1.PolicyRule {
	var left []rbacv1.PolicyRule
	for _, rule := range rules {
		for _, resource := range rule.Resources {
			one := *rule.DeepCopy()
			one.Resources = []string{resource}
			one.Verbs = slices.DeleteFunc(one.Verbs, func(verb string) bool { return resource == withheld.Resource && slices.Contains(withheld.Verbs, verb) })
			if len(one.Verbs) > 0 {
				left = append(left, one)
			}
		}
	}
	return left
}
