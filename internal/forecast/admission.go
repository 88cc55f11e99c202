package forecast

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
	podsecurity "k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
)

var podSecurity = sync.OnceValue(func() policy.Evaluator {
	evaluator, _ := policy.NewEvaluator(policy.DefaultChecks(), nil) // the library's own checks are valid
	return evaluator
})

// podSecurityViolation is empty when the namespace's label would admit a pod like this one.
func podSecurityViolation(namespace *corev1.Namespace, pod *corev1.Pod) string {
	if namespace == nil {
		return ""
	}
	unlabelled := podsecurity.LevelVersion{Level: podsecurity.LevelPrivileged, Version: podsecurity.LatestVersion()}
	levels, _ := podsecurity.PolicyToEvaluate(namespace.Labels, podsecurity.Policy{Enforce: unlabelled}) // it reads a bad label as the server does
	spec := pod.Spec
	spec.EphemeralContainers = nil
	result := policy.AggregateCheckResults(podSecurity().EvaluatePod(levels.Enforce, &pod.ObjectMeta, &spec))
	if result.Allowed {
		return ""
	}
	return fmt.Sprintf("namespace %s enforces the Pod Security level %s, which forbids %s", namespace.Name, levels.Enforce.Level, result.ForbiddenDetail())
}

// exceeded names a quota that has no room for the pod, or with oneMore for a second one beside it.
func exceeded(quotas []*corev1.ResourceQuota, pod *corev1.Pod, oneMore bool) (string, bool) {
	for _, quota := range quotas {
		if !inScope(quota.Spec, pod) {
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(quota.Status.Hard)) {
			hard, used, share := quota.Status.Hard[name], quota.Status.Used[name].DeepCopy(), shareOf(pod, name)
			if oneMore {
				used.Add(share)
			}
			if !share.IsZero() && used.Cmp(hard) > 0 {
				return fmt.Sprintf("ResourceQuota %s is overdrawn, with %s of %s %s in use", kube.Key(quota), used.String(), hard.String(), name), true
			}
		}
	}
	return "", false
}

func shareOf(pod *corev1.Pod, name corev1.ResourceName) resource.Quantity {
	if name == corev1.ResourcePods || name == "count/pods" {
		return *resource.NewQuantity(1, resource.DecimalSI)
	}
	if limited, is := strings.CutPrefix(string(name), "limits."); is {
		return resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{})[corev1.ResourceName(limited)]
	}
	requested := strings.TrimPrefix(string(name), corev1.DefaultResourceRequestsPrefix)
	return resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})[corev1.ResourceName(requested)]
}

func inScope(spec corev1.ResourceQuotaSpec, pod *corev1.Pod) bool {
	var wanted []corev1.ScopedResourceSelectorRequirement
	for _, scope := range spec.Scopes {
		wanted = append(wanted, corev1.ScopedResourceSelectorRequirement{ScopeName: scope, Operator: corev1.ScopeSelectorOpExists})
	}
	if spec.ScopeSelector != nil {
		wanted = append(wanted, spec.ScopeSelector.MatchExpressions...)
	}
	return !slices.ContainsFunc(wanted, func(scope corev1.ScopedResourceSelectorRequirement) bool { return !matchesScope(scope, pod) })
}

func matchesScope(scope corev1.ScopedResourceSelectorRequirement, pod *corev1.Pod) bool {
	switch class := pod.Spec.PriorityClassName; scope.ScopeName {
	case corev1.ResourceQuotaScopeTerminating, corev1.ResourceQuotaScopeNotTerminating:
		return (pod.Spec.ActiveDeadlineSeconds != nil) == (scope.ScopeName == corev1.ResourceQuotaScopeTerminating)
	case corev1.ResourceQuotaScopeBestEffort, corev1.ResourceQuotaScopeNotBestEffort:
		return (pod.Status.QOSClass == corev1.PodQOSBestEffort) == (scope.ScopeName == corev1.ResourceQuotaScopeBestEffort)
	case corev1.ResourceQuotaScopePriorityClass:
		named := class != "" && (len(scope.Values) == 0 || slices.Contains(scope.Values, class))
		return named == (scope.Operator == corev1.ScopeSelectorOpIn || scope.Operator == corev1.ScopeSelectorOpExists)
	default:
		return false
	}
}
