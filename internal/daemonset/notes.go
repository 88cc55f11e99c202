package daemonset

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Notes is what an operator should know before the change, though none of it stops Apply.
func (p *Plan) Notes() wait.Problems {
	var notes wait.Problems
	if p.spec.Runtime != "" {
		notes = p.untouchedMounts(p.spec.Runtime)
	}
	if p.spec.Rolls() && !kube.IsZero(p.spec.MaxSurge) {
		notes = append(notes, p.surgeObstacles()...)
	}
	for _, manager := range rivals(p.Original) {
		notes = append(notes, p.problem("other_manager",
			"is also managed by "+manager.name+", which may rewrite these fields; that would show as drift", manager.remedy))
	}
	return notes
}

func (p *Plan) surgeObstacles() wait.Problems {
	const remedy = "Use max_unavailable in place of max_surge."
	for _, container := range p.Original.Spec.Template.Spec.Containers {
		for _, port := range container.Ports {
			if port.HostPort != 0 || p.Original.Spec.Template.Spec.HostNetwork {
				return wait.Problems{p.problem("surge_host_port",
					fmt.Sprintf("holds host port %d, so a surge pod would stay Pending", cmp.Or(port.HostPort, port.ContainerPort)), remedy)}
			}
		}
	}
	if fenced := p.livePods(func(_ *corev1.Node, pod *corev1.Pod) bool { return isFenced(&pod.Spec) }); len(fenced) > 0 {
		return wait.Problems{p.problem("surge_after_split",
			"has pods from its split that admit no second pod beside them, so a surge pod would stay Pending on "+wait.Names(nodesOf(fenced)),
			"Use max_unavailable for this one update.")}
	}
	return nil
}

type rival struct{ name, remedy string }

// rivals never goes by app.kubernetes.io/managed-by, which EKS sets to Helm with no release behind it.
func rivals(ds metav1.Object) []rival {
	const sameThere = "Set the same values there, or have it ignore these fields."
	var found []rival
	labels, annotations := ds.GetLabels(), ds.GetAnnotations()
	if release := annotations["meta.helm.sh/release-name"]; release != "" {
		found = append(found, rival{"Helm release " + annotations["meta.helm.sh/release-namespace"] + "/" + release, sameThere})
	}
	if slices.ContainsFunc(ds.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == "eks" }) {
		found = append(found, rival{"an EKS add-on", `Update the add-on with resolve_conflicts_on_update = "PRESERVE".`})
	}
	if addon := labels["addon.kops.k8s.io/name"]; addon != "" {
		found = append(found, rival{"kops add-on " + addon, sameThere})
	}
	if application, _, _ := strings.Cut(annotations["argocd.argoproj.io/tracking-id"], ":"); application != "" {
		found = append(found, rival{"Argo CD application " + application, sameThere})
	}
	if kustomization := labels["kustomize.toolkit.fluxcd.io/name"]; kustomization != "" {
		found = append(found, rival{"Flux Kustomization " + kustomization, sameThere})
	}
	if labels["addonmanager.kubernetes.io/mode"] == "Reconcile" {
		found = append(found, rival{"the add-on manager", sameThere})
	}
	switch owner := metav1.GetControllerOf(ds); {
	case owner != nil && strings.HasPrefix(owner.APIVersion, "operator.tigera.io/"):
		found = append(found, rival{"the Tigera operator", "Set the strategy in Installation.spec.nodeUpdateStrategy."})
	case owner != nil:
		found = append(found, rival{"the operator of " + owner.Kind + " " + owner.Name, sameThere})
	}
	return found
}

// untouchedMounts describes the mounts that a change of runtime leaves as they are.
func (f *Family) untouchedMounts(runtime cri.Runtime) wait.Problems {
	var notes wait.Problems
	mounts, own := cri.Mounts(&f.Original.Spec.Template.Spec), f.socketVolumes()
	for _, mount := range mounts {
		switch {
		case slices.Contains(own, mount.Volume):
		case mount.Kind == cri.DockerEngine:
			notes = append(notes, f.problem("mounts_docker_api",
				"mounts "+mount.HostPath+", Docker's own API, which no other runtime serves; it is left as it is",
				"Move to a release that does not need Docker before its nodes leave Docker."))
		case mount.Kind == cri.Directory:
			notes = append(notes, f.problem("mounts_directory", "mounts the directory "+mount.HostPath+"; it is left as it is",
				fmt.Sprintf("If the containers look for a socket in a directory, check that they find %s's.", runtime)))
		default:
			notes = append(notes, f.problem("optional_socket",
				"mounts "+mount.HostPath+" as one of several optional sockets; it is left as it is", ""))
		}
	}
	return notes
}
