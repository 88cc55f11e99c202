// Package cni compares two CNIs: what each is set to do, what the cluster uses of that, and so what a switch would lose.
package cni

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
)

// Switch is from one CNI to another. To is nil until that is installed.
type Switch struct{ From, To *appsv1.DaemonSet }

// FindSwitch is nil unless a migration has confined both CNIs.
func FindSwitch(ctx context.Context, client *kube.Client) (*Switch, error) {
	all, err := client.DaemonSets(ctx, func(set *appsv1.DaemonSet) bool { return daemonset.IsCNI(set) && !daemonset.IsVariant(set) })
	for _, from := range all {
		to := slices.IndexFunc(all, func(set *appsv1.DaemonSet) bool { return succeeds(set, daemonset.OriginalOf(from)) })
		if to >= 0 {
			return &Switch{From: from, To: all[to]}, err
		}
	}
	return nil, err
}

// HasSuccessor reports a CNI whose nodes a migration has given to another.
func HasSuccessor(ctx context.Context, client *kube.Client, key types.NamespacedName) (bool, error) {
	successors, err := client.DaemonSets(ctx, func(set *appsv1.DaemonSet) bool { return succeeds(set, key) })
	return len(successors) > 0, err
}

func succeeds(set *appsv1.DaemonSet, from types.NamespacedName) bool {
	requirement := daemonset.CNIRequirement(set)
	return requirement != nil && requirement.Operator == corev1.NodeSelectorOpNotIn && slices.Contains(requirement.Values, daemonset.LabelValue(from))
}

// KeepsOldCNI reports a node that a migration has labelled.
func KeepsOldCNI(node *corev1.Node) bool { return metav1.HasLabel(node.ObjectMeta, daemonset.CNILabel) }

// GoesBack reports a switch to the CNI that was installed first.
func (s Switch) GoesBack() bool {
	return s.To != nil && s.To.CreationTimestamp.Before(&s.From.CreationTimestamp)
}

// Losses reads both CNIs' settings, and what the cluster uses of them.
func (s Switch) Losses(ctx context.Context, client *kube.Client) (Losses, error) {
	from, err := readSettings(ctx, client, s.From)
	if err != nil {
		return nil, err
	}
	agents, err := client.DaemonSets(ctx, onlyEnforcesPolicies)
	if err != nil {
		return nil, err
	}
	from.enforcesPolicies = from.enforcesPolicies || len(agents) > 0
	var to settings
	if s.To != nil {
		if to, err = readSettings(ctx, client, s.To); err != nil {
			return nil, err
		}
	}
	used, err := readUse(ctx, client)
	if err != nil {
		return nil, err
	}
	return compare(from, to, used), nil
}

// Rules are what Losses needs.
func Rules() []kube.Rule {
	rules := []kube.Rule{
		kube.Allow("", "pods", "list"),
		kube.Allow("", "services", "list"),
		kube.Allow("networking.k8s.io", "networkpolicies", "list"),
		kube.Allow("admissionregistration.k8s.io", "mutatingwebhookconfigurations", "list"),
		kube.Allow("admissionregistration.k8s.io", "validatingwebhookconfigurations", "list"),
		kube.Allow(apiServices.Group, apiServices.Resource, "list"),
		kube.Allow(definitions.Group, definitions.Resource, "list"),
	}
	for _, name := range []string{ciliumConfig, flannelConfig} {
		rule := kube.Allow("", "configmaps", "get")
		rule.Name = name
		rules = append(rules, rule)
	}
	return rules
}
