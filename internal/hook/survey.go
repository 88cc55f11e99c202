package hook

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// grace is how long the controller and the scheduler may take over a pod before that counts as a failure.
const grace = time.Minute

// stage is how far a hook has come on one node. Nodes are taken in this order.
type stage int

const (
	failed   stage = iota // a pod of any version cannot succeed
	outdated              // its pod is held, or of another version
	absent                // it has no pod
	running
	done
)

// progress is a selected node and the hook's pod on it.
type progress struct {
	node  *corev1.Node
	pod   *corev1.Pod
	stage stage
	// current says that the pod is of this version.
	current bool
	fault   fault
}

// silent nodes have lost their kubelet. One that is only NotReady, say for want of a CNI, still runs hooks.
func (p progress) silent() bool {
	return kube.NodeCondition(p.node, corev1.NodeReady).Status == corev1.ConditionUnknown
}

// fault is why a pod cannot succeed. Only reason is fit for state: detail may hold the hook's output.
type fault struct{ reason, detail, remedy string }

// get returns nil when there is no DaemonSet of the hook's name.
func (h Hook) get(ctx context.Context, client *kube.Client) (*appsv1.DaemonSet, error) {
	set, err := client.AppsV1().DaemonSets(h.Namespace).Get(ctx, h.DaemonSetName(), metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("read %s: %w", h.object(), err)
	}
	return set, nil
}

func (h Hook) owns(set *appsv1.DaemonSet) bool { return set != nil && set.Labels[Label] == h.Name }

// survey judges every selected node against a revision, in order of stage and name. The set may be nil.
func (h Hook) survey(ctx context.Context, client *kube.Client, set *appsv1.DaemonSet, revision string) ([]progress, error) {
	nodes, err := client.Nodes(ctx, labels.SelectorFromSet(h.NodeSelector))
	if err != nil {
		return nil, err
	}
	pods, err := client.Pods(ctx, h.Namespace, metav1.ListOptions{LabelSelector: Label + "=" + h.Name})
	if err != nil {
		return nil, err
	}
	podOn := map[string]*corev1.Pod{}
	for _, pod := range pods {
		if node := targetOf(pod); set != nil && metav1.IsControlledBy(pod, set) && (podOn[node] == nil || kube.PodActive(pod)) {
			podOn[node] = pod
		}
	}
	fits := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: h.template().Spec})
	var all []progress
	for _, node := range nodes {
		if selected, _ := fits.Match(node); selected && node.DeletionTimestamp == nil {
			all = append(all, judge(node, podOn[node.Name], revision))
		}
	}
	slices.SortStableFunc(all, func(a, b progress) int { return int(a.stage - b.stage) })
	return all, nil
}

// targetOf is the node of a DaemonSet's pod, bound or not.
func targetOf(pod *corev1.Pod) string {
	if affinity := pod.Spec.Affinity; pod.Spec.NodeName == "" && affinity != nil && affinity.NodeAffinity != nil {
		if required := affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
			for _, term := range required.NodeSelectorTerms {
				if len(term.MatchFields) == 1 && len(term.MatchFields[0].Values) == 1 {
					return term.MatchFields[0].Values[0]
				}
			}
		}
	}
	return pod.Spec.NodeName
}

func judge(node *corev1.Node, pod *corev1.Pod, revision string) progress {
	p := progress{node: node, pod: pod, stage: absent}
	if pod == nil {
		return p
	}
	p.current, p.fault = pod.Annotations[revisionAnnotation] == revision, faultOf(pod)
	switch {
	case pod.DeletionTimestamp != nil:
		p.stage = running // its successor is next
	case p.fault != fault{}:
		p.stage = failed
	case !p.current:
		p.stage = outdated
	case kube.PodReady(pod):
		p.stage = done
	default:
		p.stage = running
	}
	return p
}

func faultOf(pod *corev1.Pod) fault {
	for _, status := range kube.ContainerStatuses(pod) {
		if found := containerFault(pod, status); found != (fault{}) {
			return found
		}
	}
	if pod.Status.Phase == corev1.PodFailed {
		return fault{"the kubelet refuses its pod", pod.Status.Message, "Mend the node, then apply again."}
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse && time.Since(pod.CreationTimestamp.Time) > grace {
			return fault{"its pod does not fit", condition.Message, "Make room on the node, or set priority_class_name, then apply again."}
		}
	}
	return fault{}
}

func containerFault(pod *corev1.Pod, status corev1.ContainerStatus) fault {
	argument, image := "pause_image", pod.Spec.Containers[0].Image
	if index := slices.IndexFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == status.Name }); index >= 0 {
		argument, image = "image", pod.Spec.InitContainers[index].Image
	}
	if waiting := status.State.Waiting; waiting != nil {
		switch waiting.Reason {
		case "ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "RegistryUnavailable":
			return fault{"cannot pull image " + image, waiting.Message, "Check " + argument + ", image_pull_secrets and the node's path to the registry, then apply again."}
		case "CreateContainerConfigError":
			return fault{"cannot be started", waiting.Message, "Check that each of environment_secrets exists in the hook's namespace, then apply again."}
		case "CrashLoopBackOff":
			if status.Name != Container {
				return fault{"container " + status.Name + " keeps ending", "", "Set pause_image to an image that only sleeps, then apply again."}
			}
		}
	}
	// While the kubelet waits to try again, or tries, the last attempt still counts.
	ended := status.State.Terminated
	if ended == nil {
		ended = status.LastTerminationState.Terminated
	}
	if status.Name != Container || ended == nil || ended.ExitCode == 0 {
		return fault{}
	}
	detail := "its log is empty"
	if log := strings.TrimSpace(ended.Message); log != "" {
		detail = "its log ends:\n  " + strings.ReplaceAll(log, "\n", "\n  ") + "\n(end of the log)"
	}
	return fault{fmt.Sprintf("exit code %d", ended.ExitCode), detail, "Mend the hook or the node, then apply again. Nodes where it failed go first."}
}

// problem names the variables whose values the hook has printed, since those may be secret. Short values would match by chance.
func (h Hook) problem(p progress) wait.Problem {
	names := slices.Sorted(maps.Keys(h.Environment))
	slices.SortStableFunc(names, func(a, b string) int { return len(h.Environment[b]) - len(h.Environment[a]) })
	var pairs []string
	for _, name := range names {
		if value := strings.TrimSpace(h.Environment[name]); len(value) >= 8 {
			pairs = append(pairs, strings.ReplaceAll(value, "\n", "\n  "), "$"+name)
		}
	}
	cause := strings.TrimSuffix(p.fault.reason+"; "+strings.NewReplacer(pairs...).Replace(p.fault.detail), "; ")
	return wait.Problem{Object: "On node " + p.node.Name + ":", Cause: cause, Remedy: p.fault.remedy}
}

// Status is a hook as the cluster has it.
type Status struct {
	Installed Hook
	// Ref differs from the wanted hook's when another version is installed, or none yet.
	Ref    string
	Holder string
	// Failed gives a reason by node.
	Failed map[string]string
	// Pending gives a reason for each node that waits for an apply. A node that has just joined needs none.
	Pending map[string]string
}

// Inspect only reads. It returns nil when the hook is not installed.
func Inspect(ctx context.Context, client *kube.Client, h Hook) (*Status, error) {
	set, err := h.get(ctx, client)
	if err != nil || !h.owns(set) {
		return nil, err
	}
	revision := set.Spec.Template.Annotations[revisionAnnotation]
	status := &Status{
		Installed: h.installedIn(set), Ref: h.key() + "@" + revision, Holder: set.Annotations[holderAnnotation],
		Failed: map[string]string{}, Pending: map[string]string{},
	}
	nodes, err := status.Installed.survey(ctx, client, set, revision)
	for _, p := range nodes {
		switch {
		case p.silent():
		case p.stage == failed:
			status.Failed[p.node.Name] = p.fault.reason
		case p.stage == outdated, p.stage == running && p.pod.Spec.SchedulerName == heldScheduler:
			status.Pending[p.node.Name] = "has not run this version"
		case p.stage == absent && time.Since(p.node.CreationTimestamp.Time) > grace:
			status.Pending[p.node.Name] = "has no pod of the hook"
		}
	}
	return status, err
}

// Forecast only reads. It returns the nodes on which Run would run the hook, and what would stop it.
func Forecast(ctx context.Context, client *kube.Client, h Hook) (nodes []string, blockers wait.Problems, err error) {
	set, err := h.get(ctx, client)
	if err != nil {
		return nil, nil, err
	}
	if set != nil && !h.owns(set) {
		return nil, wait.Problems{h.foreign()}, nil
	}
	namespace, err := client.CoreV1().Namespaces().Get(ctx, h.Namespace, metav1.GetOptions{})
	if err := kube.IgnoreNotFound("read namespace "+h.Namespace, err); err != nil {
		return nil, nil, err
	}
	if level := namespace.Labels[enforceLabel]; level != "" && level != "privileged" {
		blockers = append(blockers, h.forbidden("its level is "+level))
	}
	all, err := h.survey(ctx, client, set, h.revision())
	for _, p := range all {
		if p.stage != done {
			nodes = append(nodes, p.node.Name)
		}
	}
	return nodes, blockers, err
}
