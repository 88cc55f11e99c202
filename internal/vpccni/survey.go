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

// Survey is what stands between the cluster and the mode.
type Survey struct {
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

// Survey only reads.
func (r Removal) Survey(ctx context.Context) (Survey, error) {
	survey := Survey{Remaining: map[string]string{}, Kept: map[string]string{}}
	records, err := r.records().Load(ctx)
	if err != nil {
		return survey, err
	}
	survey.record, survey.RemovedAt = records[recordKey], records[recordKey].RemovedAt
	family, err := r.Kube.DaemonSets(ctx, Is)
	if err != nil {
		return survey, err
	}
	if r.Mode == Restore {
		r.surveyRestore(&survey, family)
		return survey, nil
	}
	parts, err := r.parts(ctx, family)
	if err != nil {
		return survey, err
	}
	if i := slices.IndexFunc(family, func(set *appsv1.DaemonSet) bool { return r.keepLabel(set) != "" }); i >= 0 {
		for _, p := range parts {
			survey.Kept[p.String()] = "DaemonSet " + kube.Key(family[i]) + " has the label " + r.keepLabel(family[i])
		}
		return survey, nil
	}
	survey.stopped, survey.running = family, slices.ContainsFunc(family, func(set *appsv1.DaemonSet) bool { return !parked.Holds(set) })
	for _, p := range parts {
		r.judge(&survey, p)
	}
	if err := r.surveyAddon(ctx, &survey); err != nil || !survey.running {
		return survey, err
	}
	chained, err := r.chaining(ctx)
	survey.Refusals = append(survey.Refusals, chained...)
	return survey, err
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

func (r Removal) judge(survey *Survey, p part) {
	set, _ := p.found.(*appsv1.DaemonSet)
	switch label := r.keepLabel(p.found); {
	case label != "":
		survey.Kept[p.String()] = "it has the label " + label
		return
	case r.Mode == Delete:
		survey.Remaining[p.String()], survey.deleted = string(Delete), append(survey.deleted, p)
	case parked.Holds(set) && !survey.record.Unfinished:
		return
	default:
		survey.Remaining[p.String()] = string(Park)
	}
	// EKS's own copy says managed-by: Helm too. Only a release sets this annotation.
	if release := p.found.GetAnnotations()["meta.helm.sh/release-name"]; release != "" {
		namespace := p.found.GetAnnotations()["meta.helm.sh/release-namespace"]
		survey.Refusals = append(survey.Refusals, wait.Problem{
			Object: p.String(), Cause: "belongs to the Helm release " + namespace + "/" + release,
			Remedy: "Remove that release (helm uninstall --namespace " + namespace + " " + release + ", or its helm_release), or keep its objects with keep_labels.",
		})
	}
}

func (r Removal) surveyAddon(ctx context.Context, survey *Survey) (err error) {
	if r.Addon == nil {
		return nil
	}
	if survey.addon, err = r.Addon.Settings(ctx); survey.addon == nil {
		return err
	}
	survey.Remaining[r.Addon.String()] = string(Delete)
	if !r.DeleteAddon {
		survey.Refusals = append(survey.Refusals, wait.Problem{
			Object: r.Addon.String(), Cause: "exists, and would bring the CNI back",
			Remedy: "Remove the add-on where it is declared, with preserve = true, or set delete_addon = true.",
		})
	}
	return nil
}

func (r Removal) surveyRestore(survey *Survey, family []*appsv1.DaemonSet) {
	if len(family) == 0 {
		survey.Kept["DaemonSet "+metav1.NamespaceSystem+"/"+Name] = "it does not exist, and restore undoes only park"
	}
	for _, set := range family {
		if parked.Holds(set) {
			survey.Remaining["DaemonSet "+kube.Key(set)] = string(Restore)
		}
	}
	switch {
	case survey.record.Addon == nil:
	case r.Addon == nil:
		survey.Refusals = wait.Problems{{Object: "The EKS add-on " + AddonName, Cause: "was deleted by park, and the EKS cluster is not known", Remedy: "Set cluster_name."}}
	default:
		survey.Remaining[r.Addon.String()] = string(Restore)
	}
}
