// Package daemonset adopts a DaemonSet, and splits it by container runtime without
// restarting a healthy pod.
package daemonset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// ErrNotFound means that there is no such DaemonSet.
var ErrNotFound = errors.New("no such DaemonSet")

const generationLabel = "pod-template-generation"

// Family is a DaemonSet and the variants that serve its nodes of other runtimes.
type Family struct {
	Original *Member
	Variants map[cri.Runtime]*Member

	client *kube.Client
	record record
	fit    fit
	// foreign holds the runtimes whose variant name another DaemonSet has taken.
	foreign []cri.Runtime
	// contents is by member, revisions gives content by revision hash, and hashes each member's newest hash.
	contents  map[types.UID]string
	revisions map[string]string
	hashes    map[types.UID]string
	// firstSeen is by content.
	firstSeen map[string]time.Time
}

func variantKey(original types.NamespacedName, runtime cri.Runtime) types.NamespacedName {
	return types.NamespacedName{Namespace: original.Namespace, Name: original.Name + "-" + string(runtime)}
}

// Load reads a family and its revisions, but no pod or node.
func Load(ctx context.Context, client *kube.Client, key types.NamespacedName) (*Family, error) {
	original, err := get(ctx, client, key)
	if err != nil {
		return nil, err
	}
	if original == nil {
		return nil, fmt.Errorf("%w: %w", ErrNotFound, wait.Problem{
			Code: "daemonset_missing", Object: "DaemonSet " + key.String(), Cause: "does not exist",
			Remedy: "Check the name and namespace. If this configuration installs it, add that resource to depends_on.",
		})
	}
	if name := original.Annotations[variantOf]; name != "" {
		return nil, wait.Problem{
			Code: "daemonset_is_variant", Object: "DaemonSet " + key.String(), Cause: "is a variant of " + name,
			Remedy: "Name " + name + ", which covers its variants.",
		}
	}
	family := &Family{Original: original, Variants: map[cri.Runtime]*Member{}, client: client, fit: fitOf(original.DaemonSet)}
	if family.record, err = recordOf(original); err != nil {
		return nil, err
	}
	for _, runtime := range cri.Runtimes {
		switch variant, err := get(ctx, client, variantKey(key, runtime)); {
		case err != nil:
			return nil, err
		case variant == nil:
		case variant.Annotations[variantOf] == key.Name:
			family.Variants[runtime] = variant
		default:
			family.foreign = append(family.foreign, runtime)
		}
	}
	return family, family.loadRevisions(ctx)
}

// LoadObserved is Load once the controller has seen every member's last change.
func LoadObserved(ctx context.Context, client *kube.Client, key types.NamespacedName) (family *Family, err error) {
	err = wait.Until(ctx, controllerTimeout, func(ctx context.Context) (wait.Problems, error) {
		if family, err = Load(ctx, client, key); err != nil {
			return nil, err
		}
		for _, member := range family.Members() {
			if member.Status.ObservedGeneration < member.Generation {
				return wait.Problems{{
					Code: "controller_behind", Object: "The DaemonSet controller", Cause: "has not seen the change to " + kube.Key(member),
					Remedy: controllerRemedy,
				}}, nil
			}
		}
		return nil, nil
	})
	return family, err
}

const controllerRemedy = "Check kube-controller-manager, then apply again to continue."

func (f *Family) loadRevisions(ctx context.Context) error {
	f.contents, f.revisions, f.hashes = map[types.UID]string{}, map[string]string{}, map[types.UID]string{}
	f.firstSeen = map[string]time.Time{}
	revisions, err := kube.List[*appsv1.ControllerRevision](ctx, "ControllerRevisions",
		f.client.AppsV1().ControllerRevisions(f.Original.Namespace).List, f.selecting(""))
	if err != nil {
		return err
	}
	slices.SortFunc(revisions, func(a, b *appsv1.ControllerRevision) int { return int(a.Revision - b.Revision) })
	for _, member := range f.Members() {
		if f.contents[member.UID], err = member.content(); err != nil {
			return err
		}
		for _, revision := range revisions {
			if !metav1.IsControlledBy(revision, member) {
				continue
			}
			hash := revision.Labels[appsv1.DefaultDaemonSetUniqueLabelKey]
			stored, err := decode(revision.Data.Raw)
			if err == nil {
				f.revisions[hash], err = stored.content()
			}
			if err != nil {
				return err
			}
			f.hashes[member.UID] = hash
			if first, seen := f.firstSeen[f.revisions[hash]]; !seen || revision.CreationTimestamp.Time.Before(first) {
				f.firstSeen[f.revisions[hash]] = revision.CreationTimestamp.Time
			}
		}
	}
	return nil
}

// Key names the original.
func (f *Family) Key() types.NamespacedName { return f.Original.key() }

// Ref is namespace/name@revision. It changes only when the pods' content does.
func (f *Family) Ref() string { return f.Key().String() + "@" + f.contents[f.Original.UID] }

// Members returns the original, then the variants.
func (f *Family) Members() []*Member {
	members := []*Member{f.Original}
	for _, runtime := range cri.Runtimes {
		if variant := f.Variants[runtime]; variant != nil {
			members = append(members, variant)
		}
	}
	return members
}

// member returns the variant for a runtime, or the original for none.
func (f *Family) member(variant cri.Runtime) *Member {
	if variant == "" {
		return f.Original
	}
	return f.Variants[variant]
}

func (f *Family) ownerOf(pod *corev1.Pod) *Member {
	for _, member := range f.Members() {
		if metav1.IsControlledBy(pod, member) {
			return member
		}
	}
	return nil
}

// selecting matches the objects of every member, since a variant only adds a label.
func (f *Family) selecting(fieldSelector string) metav1.ListOptions {
	return metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(f.Original.Spec.Selector), FieldSelector: fieldSelector}
}

func (f *Family) problem(code wait.Code, cause, remedy string) wait.Problem {
	return wait.Problem{Code: code, Object: "DaemonSet " + f.Key().String(), Cause: cause, Remedy: remedy}
}

// IsVariant reports whether the provider made this DaemonSet for another's nodes of one runtime.
func IsVariant(ds metav1.Object) bool { return ds.GetAnnotations()[variantOf] != "" }

// OriginalOf is the name of a DaemonSet, or of the one that it was split from.
func OriginalOf(ds metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: ds.GetNamespace(), Name: cmp.Or(ds.GetAnnotations()[variantOf], ds.GetName())}
}
