package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// mostExplained is how many of an error's problems get their Events looked up.
const mostExplained = 20

// SourceOf names a pod as the source of a problem.
func SourceOf(pod *corev1.Pod) wait.Source {
	return wait.Source{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: string(pod.UID), Node: pod.Spec.NodeName}
}

// WhyNotReadyOn is WhyNotReady for a pod that fails PodReadyOn.
func WhyNotReadyOn(pod *corev1.Pod, node *corev1.Node) string {
	if former := formerRuntime(pod, node); former != "" && PodReady(pod) {
		return "its status is still that of its containers on " + string(former)
	}
	return WhyNotReady(pod)
}

// WhyNotReady gives the most telling thing that the pod's status says.
func WhyNotReady(pod *corev1.Pod) string {
	if _, ended := EndedByKubelet(pod); ended {
		return fmt.Sprintf("its kubelet ended it (%s): %s", pod.Status.Reason, strings.TrimRight(pod.Status.Message, ". "))
	}
	// A failed mount shows only in Events, and the status just says that nothing has started.
	for _, volume := range pod.Spec.Volumes {
		if host := volume.HostPath; host != nil && host.Type != nil && *host.Type == corev1.HostPathSocket && nothingStarted(pod) {
			return "no container has started; check that the node has the socket " + host.Path
		}
	}
	for i, status := range ContainerStatuses(pod) {
		if trouble := troubleOf(status, i < len(pod.Status.InitContainerStatuses)); trouble != "" {
			return "container " + status.Name + " " + trouble + LastExit(status)
		}
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Status != corev1.ConditionTrue && condition.Message != "" {
			if slices.Contains(pod.Spec.ReadinessGates, corev1.PodReadinessGate{ConditionType: condition.Type}) {
				return "it does not pass its readiness gate " + string(condition.Type) + ": " + condition.Message
			}
			return condition.Message
		}
	}
	return "it is " + string(pod.Status.Phase)
}

func troubleOf(status corev1.ContainerStatus, isInit bool) string {
	switch state := status.State; {
	case state.Waiting != nil && state.Waiting.Reason != "PodInitializing":
		return strings.TrimSuffix(fmt.Sprintf("is in %s: %s", state.Waiting.Reason, state.Waiting.Message), ": ")
	case state.Terminated != nil && (state.Terminated.ExitCode != 0 || !isInit):
		return "has " + exitOf(state.Terminated)
	case state.Running == nil || status.Ready:
		return ""
	case isInit:
		return "is still initializing the pod"
	case status.Started != nil && !*status.Started:
		return "is running, but has not passed its startup probe"
	}
	return "is running, but does not pass its readiness probe"
}

// LastExit is a clause to append. It leaves out the container's message, which may be the end of its log.
func LastExit(status corev1.ContainerStatus) string {
	if last := status.LastTerminationState.Terminated; last != nil && status.State.Terminated == nil {
		return "; it last " + exitOf(last)
	}
	return ""
}

func exitOf(ended *corev1.ContainerStateTerminated) string {
	return strings.TrimSuffix(fmt.Sprintf("exited with code %d (%s)", ended.ExitCode, ended.Reason), " ()")
}

func nothingStarted(pod *corev1.Pod) bool {
	statuses := ContainerStatuses(pod)
	return len(statuses) > 0 && !slices.ContainsFunc(statuses, func(status corev1.ContainerStatus) bool { return !isCreating(status) })
}

// WithEvents adds to each problem the latest warning about its Source. One whose Events cannot be read stays as it is.
func (c *Client) WithEvents(ctx context.Context, problems wait.Problems) wait.Problems {
	problems = slices.Clone(problems)
	for i, problem := range problems[:min(len(problems), mostExplained)] {
		if problem.Source.Namespace == "" {
			continue
		}
		if event := c.latestWarning(ctx, problem.Source); event != nil && !strings.Contains(problem.Cause, strings.TrimSpace(event.Message)) {
			message := strings.Join(strings.Fields(event.Message), " ")
			problems[i].Cause = fmt.Sprintf("%s. Its latest warning is %s: %.500s", strings.TrimSuffix(problem.Cause, "."), event.Reason, message)
		}
	}
	return problems
}

// latestWarning passes over those that only repeat the pod's status, or follow from another.
func (c *Client) latestWarning(ctx context.Context, source wait.Source) (latest *corev1.Event) {
	about := fields.Set{"involvedObject.kind": source.Kind, "involvedObject.name": source.Name, "type": corev1.EventTypeWarning}
	if source.UID != "" {
		about["involvedObject.uid"] = source.UID
	}
	list, err := c.CoreV1().Events(source.Namespace).List(ctx, metav1.ListOptions{FieldSelector: about.String()})
	if err != nil {
		return nil
	}
	for i, event := range list.Items {
		if !slices.Contains([]string{"BackOff", "FailedScheduling", "FailedKillPod"}, event.Reason) && (latest == nil || !timeOf(&event).Before(timeOf(latest))) {
			latest = &list.Items[i]
		}
	}
	return latest
}

func timeOf(event *corev1.Event) time.Time {
	if event.LastTimestamp.IsZero() {
		return event.EventTime.Time
	}
	return event.LastTimestamp.Time
}
