package daemonset

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Spec is the fields that the provider owns. Whatever is unset stays as it is.
type Spec struct {
	Strategy       appsv1.DaemonSetUpdateStrategyType
	MaxUnavailable *intstr.IntOrString
	MaxSurge       *intstr.IntOrString
	// Runtime is what new nodes run.
	Runtime cri.Runtime
	Sockets map[cri.Runtime]string
	// Images and Env are by container.
	Images map[string]string
	Env    map[string]map[string]string
	// PlannedRef, if set, is the Ref by which Terraform's plan counted the pods that restart: before or after this Spec's own edits.
	PlannedRef string
}

// Rolls reports whether Kubernetes is to replace stale pods by itself.
func (s Spec) Rolls() bool { return s.Strategy == appsv1.RollingUpdateDaemonSetStrategyType }

// Container returns a container or init container of the template, or nil.
func Container(ds *appsv1.DaemonSet, name string) *corev1.Container {
	for _, containers := range [][]corev1.Container{ds.Spec.Template.Spec.Containers, ds.Spec.Template.Spec.InitContainers} {
		if i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == name }); i >= 0 {
			return &containers[i]
		}
	}
	return nil
}

// MissingContainers finds the names in Images and Env that the DaemonSet does not have.
func (f *Family) MissingContainers(spec Spec) wait.Problems {
	pod := f.Original.Spec.Template.Spec
	var have []string
	for _, container := range slices.Concat(pod.Containers, pod.InitContainers) {
		have = append(have, container.Name)
	}
	var problems wait.Problems
	check := func(attribute string, names []string) {
		for _, name := range names {
			if !slices.Contains(have, name) {
				problems = append(problems, f.problem("container_missing",
					fmt.Sprintf("has no container %q, which %s names", name, attribute),
					"Use one of: "+strings.Join(have, ", ")+"."))
			}
		}
	}
	check("images", slices.Sorted(maps.Keys(spec.Images)))
	check("env", slices.Sorted(maps.Keys(spec.Env)))
	return problems
}

func (s Spec) setContainers(ds *appsv1.DaemonSet) {
	for name, image := range s.Images {
		if container := Container(ds, name); container != nil {
			container.Image = image
		}
	}
	for name, variables := range s.Env {
		if container := Container(ds, name); container != nil {
			for _, variable := range slices.Sorted(maps.Keys(variables)) {
				setEnv(container, corev1.EnvVar{Name: variable, Value: variables[variable]})
			}
		}
	}
}

// setEnv replaces every entry of that name, since the last of several wins.
func setEnv(container *corev1.Container, variable corev1.EnvVar) {
	found := false
	for i := range container.Env {
		if container.Env[i].Name == variable.Name {
			container.Env[i], found = variable, true
		}
	}
	if !found {
		container.Env = append(container.Env, variable)
	}
}

// setStrategy keeps the rollingUpdate block under OnDelete, so that a vendor's figures come back with it.
func (s Spec) setStrategy(ds *appsv1.DaemonSet) {
	strategy := &ds.Spec.UpdateStrategy
	if strategy.Type = s.Strategy; !s.Rolls() {
		return
	}
	zero, one := new(intstr.FromInt32(0)), new(intstr.FromInt32(1))
	rolling := allocate(&strategy.RollingUpdate)
	rolling.MaxUnavailable, rolling.MaxSurge = cmp.Or(s.MaxUnavailable, rolling.MaxUnavailable, one), cmp.Or(s.MaxSurge, rolling.MaxSurge, zero)
	// Exactly one of the two may be above zero, and the one that is not configured gives way.
	if kube.IsZero(rolling.MaxUnavailable) == kube.IsZero(rolling.MaxSurge) {
		other := &rolling.MaxUnavailable
		if s.MaxSurge == nil {
			other = &rolling.MaxSurge
		}
		if kube.IsZero(*other) {
			*other = one
		} else {
			*other = zero
		}
	}
}

func surges(ds *appsv1.DaemonSet) bool {
	strategy := ds.Spec.UpdateStrategy
	return strategy.Type == appsv1.RollingUpdateDaemonSetStrategyType && strategy.RollingUpdate != nil && !kube.IsZero(strategy.RollingUpdate.MaxSurge)
}

// intoVariant turns a copy of the original into its variant. It takes none of the
// original's labels and annotations, by which Helm, kops or Argo CD would prune it.
func intoVariant(ds *appsv1.DaemonSet, runtime cri.Runtime) {
	original := &Member{DaemonSet: ds.DeepCopy()}
	ds.ObjectMeta = metav1.ObjectMeta{
		Namespace: original.Namespace, Name: variantKey(original.key(), runtime).Name,
		Labels:          map[string]string{variantLabel: string(runtime)},
		Annotations:     map[string]string{variantOf: original.Name},
		OwnerReferences: []metav1.OwnerReference{original.asOwner()},
	}
	ds.Spec.Selector = metav1.AddLabelToSelector(ds.Spec.Selector, variantLabel, string(runtime))
	metav1.SetMetaDataLabel(&ds.Spec.Template.ObjectMeta, variantLabel, string(runtime))
	restrict(ds, inclusion(NodeLabel(original.key()), runtime))
}
