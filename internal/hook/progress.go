package hook

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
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
	return kube.NodeSilent(p.node)
}

// get returns nil when there is no DaemonSet of the hook's name.
func (h Hook) get(ctx context.Context, client *kube.Client) (*appsv1.DaemonSet, error) {
	set, err := client.AppsV1().DaemonSets(h.Namespace).Get(ctx, h.daemonSetName(), metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("read %s: %w", h.object(), err)
	}
	return set, nil
}

func (h Hook) owns(set *appsv1.DaemonSet) bool { return set != nil && set.Labels[Label] == h.Name }

// progressOf judges every selected node against a revision, in order of stage and name. The set may be nil.
func (h Hook) progressOf(ctx context.Context, client *kube.Client, set *appsv1.DaemonSet, revision string) ([]progress, error) {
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
		if node := daemonset.TargetNode(pod); set != nil && metav1.IsControlledBy(pod, set) && (podOn[node] == nil || kube.PodActive(pod)) {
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
