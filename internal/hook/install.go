package hook

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const enforceLabel = "pod-security.kubernetes.io/enforce"

func (h Hook) foreign() wait.Problem {
	return wait.Problem{
		Code: "hook_name_taken", Object: h.object(), Cause: "exists and is not a hook of this provider",
		Remedy: "Give the hook another name.",
	}
}

func (h Hook) forbidden(why string) wait.Problem {
	return wait.Problem{
		Code:   "pod_security",
		Object: "Namespace " + h.Namespace, Cause: "forbids the hook's privileged pod through Pod Security: " + why,
		Remedy: "Use a namespace whose label " + enforceLabel + " is privileged, or kube-system.",
	}
}

// admit asks the API server whether it would take the hook's pod. It takes any DaemonSet,
// and only the controller would learn that the pods are refused.
func (h Hook) admit(ctx context.Context, client *kube.Client) error {
	template := h.template()
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.GenerateName = h.daemonSetName() + "-"
	return wait.Until(ctx, time.Minute, func(ctx context.Context) (wait.Problems, error) {
		_, err := client.CoreV1().Pods(h.Namespace).Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err == nil {
			return nil, nil
		}
		if _, violation, found := strings.Cut(err.Error(), "violates PodSecurity "); found && apierrors.IsForbidden(err) {
			level, _, _ := strings.Cut(violation, ": ")
			return nil, h.forbidden("its level is " + level)
		}
		switch {
		case apierrors.IsNotFound(err):
			return nil, wait.Problem{
				Code: "namespace_missing", Object: "Namespace " + h.Namespace, Cause: "does not exist",
				Remedy: "Create it first, or name another.",
			}
		case apierrors.IsForbidden(err) && strings.Contains(err.Error(), `serviceaccount "default" not found`):
			return wait.Problems{{
				Code: "no_service_account", Object: "Namespace " + h.Namespace, Cause: "has no default ServiceAccount yet",
			}}, nil
		}
		return nil, fmt.Errorf("try the hook's pod in a dry run: %w", err)
	})
}

// install leaves the DaemonSet with the hook's template, and starts the hook on no node that exists now.
func (r *run) install(ctx context.Context) error {
	var nodes []progress
	err := wait.Retry(ctx, func(ctx context.Context) error {
		set, err := r.get(ctx, r.client)
		if err == nil {
			nodes, err = r.progressOf(ctx, r.client, set, r.revision())
		}
		return err
	})
	if err != nil {
		return err
	}
	// The controller replaces a pod that is gone, going or refused without being asked.
	if slices.ContainsFunc(nodes, func(p progress) bool { return !p.silent() && (p.pod == nil || !kube.PodActive(p.pod)) }) {
		if err := r.write(ctx, r.heldTemplate()); err != nil {
			return err
		}
		if err := r.awaitController(ctx, true); err != nil {
			return err
		}
	}
	if err := r.write(ctx, r.template()); err != nil {
		return err
	}
	return r.awaitController(ctx, false)
}

// awaitController waits until the controller works from the latest template and, if asked, has given each node a pod.
func (r *run) awaitController(ctx context.Context, everyNode bool) error {
	return wait.Until(ctx, 0, func(ctx context.Context) (wait.Problems, error) {
		set, err := r.get(ctx, r.client)
		switch {
		case err != nil:
			return nil, err
		case set == nil:
			return nil, errDeleted
		case set.Status.ObservedGeneration < set.Generation:
			return wait.Problems{{
				Code: "controller_behind", Object: r.object(), Cause: "has not been seen by its controller",
				Remedy: "Check kube-controller-manager.",
			}}, nil
		case !everyNode:
			return nil, nil
		}
		nodes, err := r.progressOf(ctx, r.client, set, r.revision())
		var problems wait.Problems
		for _, p := range nodes {
			if !p.silent() && (p.pod == nil || !kube.PodActive(p.pod)) {
				problems = append(problems, r.waitingFor(p))
			}
		}
		return problems, err
	})
}

func (r *run) write(ctx context.Context, template corev1.PodTemplateSpec) error {
	sets := r.client.AppsV1().DaemonSets(r.Namespace)
	change := func(set *appsv1.DaemonSet) {
		metav1.SetMetaDataAnnotation(&set.ObjectMeta, holderAnnotation, r.options.Holder)
		set.Spec.Template, set.Spec.UpdateStrategy = template, appsv1.DaemonSetUpdateStrategy{Type: appsv1.OnDeleteDaemonSetStrategyType}
	}
	return wait.Retry(ctx, func(ctx context.Context) error {
		set, err := r.get(ctx, r.client)
		switch {
		case err != nil:
			return err
		case set == nil:
			set = &appsv1.DaemonSet{
				ObjectMeta: metav1.ObjectMeta{Name: r.daemonSetName(), Labels: map[string]string{Label: r.Name}},
				Spec:       appsv1.DaemonSetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{Label: r.Name}}},
			}
			change(set)
			_, err = sets.Create(ctx, set, metav1.CreateOptions{})
			r.created = err == nil
		case !r.owns(set):
			return r.foreign()
		default:
			var patch []byte
			if patch, err = kube.PatchFor(set, change); patch != nil {
				_, err = sets.Patch(ctx, set.Name, types.MergePatchType, patch, metav1.PatchOptions{})
			}
		}
		if err != nil {
			return fmt.Errorf("write %s: %w", r.object(), err)
		}
		return nil
	})
}

// Remove deletes the hook's DaemonSet, unless another holder has taken it over. It undoes nothing on the nodes.
func Remove(ctx context.Context, client *kube.Client, h Hook, holder string) error {
	return wait.Retry(ctx, func(ctx context.Context) error {
		set, err := h.get(ctx, client)
		if err != nil || !h.owns(set) || set.Annotations[holderAnnotation] != holder {
			return err
		}
		err = client.AppsV1().DaemonSets(h.Namespace).Delete(ctx, set.Name, *metav1.NewRVDeletionPrecondition(set.ResourceVersion))
		return kube.IgnoreNotFound("delete "+h.object(), err)
	})
}
