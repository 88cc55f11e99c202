package health

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// ControlPlane says why a control plane node must stay. Members holds all of them, and pods is what runs on those.
// Members with the same roles must run the same components, since a static pod that is stopped leaves no trace.
func (i Ignored) ControlPlane(leaving *corev1.Node, members []*corev1.Node, pods []*corev1.Pod) (problems wait.Problems) {
	roles, running, expected := map[string]string{}, map[string]sets.Set[string]{}, map[string]sets.Set[string]{}
	for _, member := range members {
		roles[member.Name], running[member.Name], expected[rolesOf(member)] = rolesOf(member), sets.New[string](), sets.New[string]()
	}
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return componentOf(pod) == "" || running[pod.Spec.NodeName] == nil })
	for _, pod := range pods {
		running[pod.Spec.NodeName].Insert(componentOf(pod))
		expected[roles[pod.Spec.NodeName]].Insert(componentOf(pod))
	}
	for _, member := range members {
		unhealthy := func(cause, name string) {
			problems = append(problems, wait.Problem{
				Code: "control_plane_unhealthy", Object: "Control plane node " + leaving.Name, Cause: "must stay, since " + cause,
				Remedy: orIgnore("Restore the rest of the control plane first", name),
			})
		}
		switch {
		case member.UID == leaving.UID || i.Has(member.Name):
			continue
		case !kube.NodeReady(member):
			unhealthy("control plane node "+member.Name+" is not Ready: "+whyNotReady(member), member.Name)
			continue
		case BeingRemoved(member):
			unhealthy("control plane node "+member.Name+" is being removed", member.Name)
			continue
		}
		for _, component := range sets.List(expected[roles[member.Name]].Difference(running[member.Name])) {
			unhealthy("control plane node "+member.Name+" has no "+component+" pod", member.Name)
		}
		for _, pod := range pods {
			if pod.Spec.NodeName == member.Name && !kube.PodReady(pod) && !i.HasPod(pod) {
				unhealthy("pod "+kube.Key(pod)+" on node "+member.Name+" is not Ready: "+kube.WhyNotReady(pod), kube.Key(pod))
			}
		}
	}
	return problems
}

// componentOf is ownComponentOf for etcd and the API server, of which a cluster cannot spare a second.
func componentOf(pod *corev1.Pod) string {
	if name := ownComponentOf(pod); name != "kube-scheduler" && name != "kube-controller-manager" {
		return name
	}
	return ""
}

// ownComponentOf goes by the labels of kubeadm and kops. It is empty for a pod that is no part of its node's control plane.
func ownComponentOf(pod *corev1.Pod) string {
	name := cmp.Or(pod.Labels["component"], pod.Labels["k8s-app"])
	isComponent := isEtcd(name) || slices.Contains([]string{"kube-apiserver", "kube-scheduler", "kube-controller-manager"}, name)
	// A backup Job, or a second scheduler, may carry the same labels.
	owner := metav1.GetControllerOf(pod)
	if !isComponent || pod.Namespace != metav1.NamespaceSystem || owner != nil && (owner.Kind == "Job" || owner.Kind == "ReplicaSet") {
		return ""
	}
	return name
}

func isEtcd(component string) bool {
	return component == "etcd" || strings.HasPrefix(component, "etcd-manager-")
}

// QuorumLost has a problem when etcd has too few members among these pods to do without the one on any of the leaving nodes.
func QuorumLost(leaving []string, pods []*corev1.Pod) wait.Problems {
	members := sets.New[string]()
	for _, pod := range pods {
		if isEtcd(ownComponentOf(pod)) {
			members.Insert(pod.Spec.NodeName)
		}
	}
	if members.Len() > 2 || !members.HasAny(leaving...) {
		return nil
	}
	return wait.Problems{{
		Code: "etcd_quorum_lost", Object: "etcd",
		Cause: "has " + wait.Count(members.Len(), "member") + ", so its quorum is lost and the API server is down while one is renewed: " +
			wait.Names(sets.List(members)),
		Remedy: "To keep the API server up, run three control plane nodes.",
	}}
}

// rolesOf reads "master" as "control-plane", which took its place.
func rolesOf(node *corev1.Node) string {
	roles := sets.New[string]()
	for key := range node.Labels {
		if role, isRole := strings.CutPrefix(key, "node-role.kubernetes.io/"); isRole {
			roles.Insert(strings.Replace(role, "master", "control-plane", 1))
		}
	}
	return strings.Join(sets.List(roles), ",")
}
