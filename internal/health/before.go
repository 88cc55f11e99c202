package health

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Before is what the old node was like, beside its ReadyDaemons. It is stored in records.
type Before struct {
	Kubelet string `json:"kubelet,omitempty"`
	// Failing holds the types of its problem conditions, and the namespace/name of the DaemonSets that failed on it.
	Failing []string `json:"failing,omitempty"`
	// Components are those of the control plane that ran on it.
	Components []string `json:"components,omitempty"`
	// Unsteady holds the revisions of its pods that had only just fallen from Ready, or got back to it.
	Unsteady []string `json:"unsteady,omitempty"`
}

// BeforeOf is for a node that runs these pods. On one that is down, a DaemonSet's failure says nothing about the DaemonSet.
func BeforeOf(node *corev1.Node, pods []*corev1.Pod, daemons Daemons, now time.Time) Before {
	before := Before{Kubelet: node.Status.NodeInfo.KubeletVersion}
	for _, condition := range node.Status.Conditions {
		if isProblem(condition) {
			before.Failing = append(before.Failing, string(condition.Type))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(daemons)) {
		if kube.NodeReady(node) && daemons[key].Lacks(node, pods, now) {
			before.Failing = append(before.Failing, key)
		}
	}
	for _, pod := range pods {
		if name := ownComponentOf(pod); name != "" && kube.IsControlPlane(node) && !slices.Contains(before.Components, name) {
			before.Components = append(before.Components, name)
		}
		if kube.NodeReady(node) && kube.PodUnsteady(pod, now) {
			before.Unsteady = append(before.Unsteady, kube.Revision(pod))
		}
	}
	return before
}

// isProblem knows the conditions of the kubelet, of node-problem-detector, and of the EKS node monitoring agent, whose types end in Ready.
func isProblem(condition corev1.NodeCondition) bool {
	kind := string(condition.Type)
	if strings.HasSuffix(kind, "Ready") {
		return condition.Type != corev1.NodeReady && condition.Status == corev1.ConditionFalse
	}
	endings := []string{"Pressure", "Problem", "Unhealthy", "Deadlock", "ReadonlyFilesystem", "CorruptDockerOverlay2"}
	return condition.Status == corev1.ConditionTrue && slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(kind, ending) })
}

// NewConditions names the node's problem conditions that the old one lacked.
func (b Before) NewConditions(node *corev1.Node, ignored Ignored) (problems wait.Problems) {
	for _, condition := range node.Status.Conditions {
		if isProblem(condition) && !slices.Contains(b.Failing, string(condition.Type)) && !ignored.Has(node.Name) {
			cause := "has the condition " + string(condition.Type) + "=" + string(condition.Status) + ", which the old node lacked: " + condition.Message
			problems = append(problems, wait.Problem{
				Code: "node_has_problem", Object: "Node " + node.Name, Cause: strings.TrimSuffix(cause, ": "), Remedy: orIgnore("Fix the node or its image", node.Name),
			})
		}
	}
	return problems
}

// MissingComponents names those of the control plane that are not Ready on the node again.
func (b Before) MissingComponents(node *corev1.Node, pods []*corev1.Pod, ignored Ignored) (problems wait.Problems) {
	for _, name := range b.Components {
		own := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return ownComponentOf(pod) != name })
		if ignored.Has(node.Name) || slices.ContainsFunc(own, func(pod *corev1.Pod) bool { return kube.PodReadyOn(pod, node) || ignored.HasPod(pod) }) {
			continue
		}
		problem := wait.Problem{
			Code: "control_plane_not_back", Object: "Control plane node " + node.Name, Cause: "has no " + name + " pod",
			Remedy: orIgnore("Bring "+name+" back on that node", node.Name),
		}
		if len(own) > 0 {
			problem.Cause = "does not run " + name + " again: pod " + own[0].Name + ": " + kube.WhyNotReadyOn(own[0], node)
			problem.Source = kube.SourceOf(own[0])
		}
		problems = append(problems, problem)
	}
	return problems
}

// NewerMinor reports a kubelet of a later minor version than the other. One that cannot be read is not, and any is newer than none.
func NewerMinor(kubelet, other string) bool {
	own, err := version.ParseMajorMinor(kubelet)
	if err != nil {
		return false
	}
	than, err := version.ParseMajorMinor(other)
	return err != nil || own.GreaterThan(than)
}
