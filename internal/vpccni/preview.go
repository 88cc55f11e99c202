package vpccni

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// part is one of the CNI's objects.
type part struct {
	kind            string
	resource        schema.GroupVersionResource
	namespace, name string
	// found is nil until it has been read.
	found metav1.Object
}

func (p part) String() string { return p.kind + " " + strings.TrimPrefix(p.namespace+"/"+p.name, "/") }

var (
	definitions = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}

	access = []part{
		{kind: "ClusterRoleBinding", resource: rbacv1.SchemeGroupVersion.WithResource("clusterrolebindings"), name: Name},
		{kind: "ClusterRole", resource: rbacv1.SchemeGroupVersion.WithResource("clusterroles"), name: Name},
		{kind: "ServiceAccount", resource: corev1.SchemeGroupVersion.WithResource("serviceaccounts"), namespace: metav1.NamespaceSystem, name: Name},
	}
	configMap = part{kind: "ConfigMap", resource: corev1.SchemeGroupVersion.WithResource("configmaps"), namespace: metav1.NamespaceSystem, name: "amazon-vpc-cni"}
	crds      = []part{
		{kind: "CustomResourceDefinition", resource: definitions, name: "eniconfigs.crd.k8s.amazonaws.com"},
		{kind: "CustomResourceDefinition", resource: definitions, name: "policyendpoints.networking.k8s.aws"},
	}
)

// Preview is what a Run would change, keep and refuse.
type Preview struct {
	// Remaining says what Run does to each object.
	Remaining map[string]string
	// Kept says why each of the others stays.
	Kept map[string]string
	// Refusals stop Run before its first change.
	Refusals wait.Problems
	// RemovedAt is on record from an earlier Run.
	RemovedAt string

	record  record
	addon   *AddonSettings
	deleted []part
	// stopped are the DaemonSets to stop, of which running says whether any can have pods.
	stopped []*appsv1.DaemonSet
	running bool
}

// Rules are what a Run needs for these changes.
func (p Preview) Rules() []kube.Rule {
	rules := append(kube.RecordRules(recordsName), kube.Allow("apps", "daemonsets", "patch").InSystem(""))
	for _, part := range p.deleted {
		rule := kube.Allow(part.resource.Group, part.resource.Resource, "delete")
		rule.Namespace, rule.Name = part.namespace, part.name
		rules = append(rules, rule)
	}
	return rules
}

// Preview only reads.
func (r Removal) Preview(ctx context.Context) (Preview, error) {
	preview := Preview{Remaining: map[string]string{}, Kept: map[string]string{}}
	records, err := r.records().Load(ctx)
	if err != nil {
		return preview, err
	}
	preview.record, preview.RemovedAt = records[recordKey], records[recordKey].RemovedAt
	family, err := r.Kube.DaemonSets(ctx, Is)
	if err != nil {
		return preview, err
	}
	if r.Mode == Restore {
		r.previewRestore(&preview, family)
		return preview, nil
	}
	parts, err := r.parts(ctx, family)
	if err != nil {
		return preview, err
	}
	if i := slices.IndexFunc(family, func(set *appsv1.DaemonSet) bool { return r.keepLabel(set) != "" }); i >= 0 {
		for _, p := range parts {
			preview.Kept[p.String()] = "DaemonSet " + kube.Key(family[i]) + " has the label " + r.keepLabel(family[i])
		}
		return preview, nil
	}
	preview.stopped, preview.running = family, slices.ContainsFunc(family, func(set *appsv1.DaemonSet) bool { return !parked.Holds(set) })
	for _, p := range parts {
		r.judge(&preview, p)
	}
	if err := r.previewAddon(ctx, &preview); err != nil || !preview.running {
		return preview, err
	}
	chained, err := r.chaining(ctx)
	preview.Refusals = append(preview.Refusals, chained...)
	return preview, err
}

// parts are in the order of deletion: the pods need their access until they have stopped.
func (r Removal) parts(ctx context.Context, family []*appsv1.DaemonSet) ([]part, error) {
	var parts, others []part
	for _, set := range slices.Backward(family) { // variants before their original
		parts = append(parts, part{"DaemonSet", appsv1.SchemeGroupVersion.WithResource("daemonsets"), set.Namespace, set.Name, set})
	}
	if r.Mode == Park {
		return parts, nil
	}
	others = append(others, access...)
	if r.DeleteConfigMap {
		others = append(others, configMap)
	}
	if r.DeleteCRDs {
		others = append(others, crds...)
	}
	for _, p := range others {
		found, err := r.Kube.Metadata.Resource(p.resource).Namespace(p.namespace).Get(ctx, p.name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", p, err)
		}
		p.found = found
		parts = append(parts, p)
	}
	return parts, nil
}

func (r Removal) keepLabel(object metav1.Object) string {
	for key, want := range r.KeepLabels {
		if value, has := object.GetLabels()[key]; has && value == want {
			return key + "=" + value
		}
	}
	return ""
}

func (r Removal) judge(preview *Preview, p part) {
	set, _ := p.found.(*appsv1.DaemonSet)
	switch label := r.keepLabel(p.found); {
	case label != "":
		preview.Kept[p.String()] = "it has the label " + label
		return
	case r.Mode == Delete:
		preview.Remaining[p.String()], preview.deleted = string(Delete), append(preview.deleted, p)
	case parked.Holds(set) && !preview.record.Unfinished:
		return
	default:
		preview.Remaining[p.String()] = string(Park)
	}
	// EKS's own copy says managed-by: Helm too. Only a release sets this annotation.
	if release := p.found.GetAnnotations()["meta.helm.sh/release-name"]; release != "" {
		namespace := p.found.GetAnnotations()["meta.helm.sh/release-namespace"]
		preview.Refusals = append(preview.Refusals, wait.Problem{
			Code: "helm_owned", Object: p.String(), Cause: "belongs to the Helm release " + namespace + "/" + release,
			Remedy: "Remove that release (helm uninstall --namespace " + namespace + " " + release + ", or its helm_release), or keep its objects with keep_labels.",
		})
	}
}

func (r Removal) previewAddon(ctx context.Context, preview *Preview) (err error) {
	if r.Addon == nil {
		return nil
	}
	if preview.addon, err = r.Addon.Settings(ctx); preview.addon == nil {
		return err
	}
	preview.Remaining[r.Addon.String()] = string(Delete)
	if !r.DeleteAddon {
		preview.Refusals = append(preview.Refusals, wait.Problem{
			Code: "addon_exists", Object: r.Addon.String(), Cause: "exists, and would bring the CNI back",
			Remedy: "Remove the add-on where it is declared, with preserve = true, or set delete_addon = true.",
		})
	}
	return nil
}

func (r Removal) previewRestore(preview *Preview, family []*appsv1.DaemonSet) {
	if len(family) == 0 {
		preview.Kept["DaemonSet "+metav1.NamespaceSystem+"/"+Name] = "it does not exist, and restore undoes only park"
	}
	for _, set := range family {
		if parked.Holds(set) {
			preview.Remaining["DaemonSet "+kube.Key(set)] = string(Restore)
		}
	}
	switch {
	case preview.record.Addon == nil:
	case r.Addon == nil:
		preview.Refusals = wait.Problems{{
			Code: "eks_cluster_unknown", Object: "The EKS add-on " + AddonName, Cause: "was deleted by park, and the EKS cluster is not known",
			Remedy: "Set cluster_name.",
		}}
	default:
		preview.Remaining[r.Addon.String()] = string(Restore)
	}
}
