package daemonset

import (
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
)

// Rules are what editing, splitting or confining the DaemonSets of these namespaces needs.
func Rules(namespaces ...string) []kube.Rule {
	rules := append(kube.LeaseRules(), kube.Allow("", "nodes", "get", "list", "patch"))
	for _, namespace := range namespaces {
		rules = append(rules,
			kube.Rule{Namespace: namespace, Group: "apps", Resource: "daemonsets", Verbs: []string{"create", "patch", "delete"}},
			kube.Rule{Namespace: namespace, Resource: "pods", Verbs: []string{"patch", "delete"}})
	}
	return rules
}
