package daemonset

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// FallbackLabel is on the copy of an old CNI that serves the nodes that join after a killed migration, and on its pods.
const FallbackLabel = "kubecycle.io/cni-fallback"

// FallbackKey names the copy of a DaemonSet.
func FallbackKey(original types.NamespacedName) types.NamespacedName {
	return types.NamespacedName{Namespace: original.Namespace, Name: original.Name + "-kubecycle-fallback"}
}

// CreateFallback copies the original for the nodes that the confinement takes from it, unless that copy exists.
// Its pods stay Pending for as long as a pod of the namespace has the given labels.
func (f *Family) CreateFallback(ctx context.Context, c Confinement, heldBy map[string]string) error {
	key := FallbackKey(f.Key())
	wanted, err := f.Original.with(func(ds *appsv1.DaemonSet) {
		ds.ObjectMeta = metav1.ObjectMeta{
			Namespace: key.Namespace, Name: key.Name,
			Labels:          map[string]string{FallbackLabel: "true"},
			OwnerReferences: []metav1.OwnerReference{f.Original.asOwner()},
		}
		unhold(ds)
		restrict(ds, c.Requirement(c.To))
		fence(ds)
		addAntiAffinity(ds, corev1.PodAffinityTerm{LabelSelector: &metav1.LabelSelector{MatchLabels: heldBy}, TopologyKey: corev1.LabelOSStable})
		ds.Spec.Selector = metav1.AddLabelToSelector(ds.Spec.Selector, FallbackLabel, "true")
		metav1.SetMetaDataLabel(&ds.Spec.Template.ObjectMeta, FallbackLabel, "true")
	})
	if err != nil {
		return err
	}
	return wait.Retry(ctx, func(ctx context.Context) error {
		if err := create(ctx, f.client, wanted); !apierrors.IsAlreadyExists(err) {
			return err
		}
		return nil
	})
}
