package health

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// The codes of what fails on a node that is up to date.
const (
	DaemonSetFails wait.Code = "daemonset_fails_on_renewed_node"
	WorkloadFails  wait.Code = "workload_fails_on_renewed_node"
)

// Renewed is a node that has passed its gates in this run, with the baseline that it passed by.
type Renewed struct {
	*corev1.Node
	Daemons ReadyDaemons
	Before  Before
}

// Watch is one look at the nodes that are up to date. It is shown each pod, and keeps only those that fail there.
type Watch struct {
	// Own are this run's. Destinations have taken its pods where it renews no node, and only those pods are judged there.
	Own          []Renewed
	Destinations []*corev1.Node
	// Others were up to date without this run, and Old are all the rest that are not in flight.
	Others, Old []*corev1.Node
	// Leaving names the old nodes that are in flight.
	Leaving sets.Set[string]
	Daemons Daemons
	// Moved are this run's workloads. Worked holds the revisions that it has seen Ready, and See adds to it.
	Moved  []drain.Workload
	Worked sets.Set[string]
	// Crashing names the containers that were in a crash loop before the roll.
	Crashing []string
	Ignore   Ignored
	Now      time.Time

	oldServing sets.Set[string]
	// faulty holds the pods on other nodes than those.
	faulty map[string][]*corev1.Pod
	// ready and failing count the pods on the old nodes that serve, by DaemonSet or by revision.
	ready, failing map[string]int
	// readyAnywhere counts those of each revision.
	readyAnywhere map[string]revisionCount
	ended         endedPods
	tasks         tasks
	steady        []*corev1.Pod
}

type revisionCount struct {
	sample *corev1.Pod
	pods   int
}

// SteadyRevision is empty unless the pod is Ready, is no Job's, and has never restarted. Such a pod has no fault at any time.
func SteadyRevision(pod *corev1.Pod) string {
	restarted := slices.ContainsFunc(kube.ContainerStatuses(pod), func(status corev1.ContainerStatus) bool {
		return status.RestartCount > 0 || status.State.Waiting != nil
	})
	if restarted || !kube.PodReady(pod) || taskOf(pod) != "" {
		return ""
	}
	return kube.Revision(pod)
}

// SeeSteady is See for a pod that has a SteadyRevision, which the caller has put into Worked. Most are, and they count only
// once another fails.
func (w *Watch) SeeSteady(pod *corev1.Pod) { w.steady = append(w.steady, pod) }

// See takes note of one pod.
func (w *Watch) See(pod *corev1.Pod) {
	if w.oldServing == nil {
		w.start()
	}
	revision := kube.Revision(pod)
	if revision == "" || w.Ignore.HasPod(pod) {
		return
	}
	if key := taskOf(pod); key != "" {
		w.seeTask(key, pod)
		return
	}
	if !kube.PodActive(pod) {
		w.ended.see(pod, w.Now)
		return
	}
	node, fails := pod.Spec.NodeName, w.fault(pod) != ""
	if kube.PodReady(pod) {
		w.Worked.Insert(revision)
	}
	if kube.PodReady(pod) && !fails {
		w.readyAnywhere[revision] = revisionCount{pod, w.readyAnywhere[revision].pods + 1}
	}
	switch {
	case fails && w.oldServing.Has(node):
		w.failing[w.kindOf(pod)]++
	case fails:
		w.faulty[node] = append(w.faulty[node], pod)
	case kube.PodReady(pod) && w.oldServing.Has(node):
		w.ready[w.kindOf(pod)]++
	}
}

func (w *Watch) start() {
	w.oldServing = sets.New[string]()
	for _, node := range w.Old {
		if Serves(node) {
			w.oldServing.Insert(node.Name)
		}
	}
	w.faulty, w.readyAnywhere = map[string][]*corev1.Pod{}, map[string]revisionCount{}
	w.ready, w.failing = map[string]int{}, map[string]int{}
	w.ended, w.tasks = endedPods{}, tasks{}
}

// Problems says what fails on this run's nodes, and on the others if at least a tenth of those fail, and a larger share than of the old ones.
func (w *Watch) Problems() (problems wait.Problems) {
	if slices.ContainsFunc(w.Own, func(node Renewed) bool { return w.hasTrouble(node.Node) }) ||
		slices.ContainsFunc(slices.Concat(w.Destinations, w.Others), w.hasTrouble) {
		for _, pod := range w.steady {
			w.See(pod)
		}
		w.steady = nil
	}
	for _, node := range w.Own {
		switch {
		case w.Ignore.IsDown(node.Node):
			problems = append(problems, RenewedNodeDown(node.Node))
		case w.judges(node.Node):
			problems = slices.Concat(problems, w.ownDaemons(node), w.movedPods(node.Node))
		}
	}
	for _, node := range w.Destinations {
		if w.judges(node) {
			problems = append(problems, w.movedPods(node)...)
		}
	}
	if len(problems) > 0 {
		return problems
	}
	return w.others()
}

func (w *Watch) hasTrouble(node *corev1.Node) bool {
	return len(w.faulty[node.Name])+len(w.ended[node.Name]) > 0
}

func (w *Watch) judges(node *corev1.Node) bool { return Serves(node) && !w.Ignore.Has(node.Name) }

// kindOf is the same for pods that should behave alike: a DaemonSet's with its variants, and else those of one revision.
func (w *Watch) kindOf(pod *corev1.Pod) string {
	if !kube.IsDaemonPod(pod) {
		return kube.Revision(pod)
	}
	if key := pod.Namespace + "/" + metav1.GetControllerOfNoCopy(pod).Name; w.Daemons[key] != nil {
		return key
	}
	for key, daemon := range w.Daemons {
		if daemon.Owns(pod) {
			return key
		}
	}
	return ""
}

// fault is empty for a pod that works, or that is merely starting.
func (w *Watch) fault(pod *corev1.Pod) string {
	switch {
	case kube.PodFailing(pod, w.Now), pod.Status.Phase == corev1.PodFailed:
		return kube.WhyNotReady(pod)
	case kube.IsDaemonPod(pod), w.beganToCrash(pod):
		return justRestarted(pod, w.Now)
	}
	return ""
}

// crashes tells a pod that has a fault from one that is merely not Ready, as a standby is.
func (w *Watch) crashes(pod *corev1.Pod) bool {
	return kube.PodCrashing(pod) || w.beganToCrash(pod) || pod.Status.Phase == corev1.PodFailed
}

func (w *Watch) beganToCrash(pod *corev1.Pod) bool {
	return slices.ContainsFunc(Crashing(pod, w.Now), func(key string) bool { return !slices.Contains(w.Crashing, key) })
}

// RenewedNodeDown is the problem of a node that is up to date and not Ready.
func RenewedNodeDown(node *corev1.Node) wait.Problem {
	return wait.Problem{
		Code: "renewed_node_down", Object: "Node " + node.Name, Cause: "is up to date, and is not Ready: " + whyNotReady(node),
		Remedy: orIgnore("Fix the node or its image, or remove it", node.Name), Source: wait.Source{Kind: "Node", Name: node.Name, Node: node.Name},
	}
}

func (w *Watch) fails(code wait.Code, pod *corev1.Pod) wait.Problem {
	workload := drain.WorkloadOf(pod)
	return wait.Problem{
		Code: code, Object: workload.String(), Source: kube.SourceOf(pod),
		Cause:  fmt.Sprintf("fails on node %s, which is up to date: pod %s: %s", pod.Spec.NodeName, pod.Name, w.fault(pod)),
		Remedy: orIgnore("Fix the workload, or the node's image", workload.Namespace+"/"+workload.Name),
	}
}

// ownDaemons excuses a DaemonSet that fails on half of the old nodes too. With no old node to go by, it must have worked on this one's.
func (w *Watch) ownDaemons(node Renewed) (problems wait.Problems) {
	for _, pod := range w.faulty[node.Name] {
		if !kube.IsDaemonPod(pod) {
			continue
		}
		key := w.kindOf(pod)
		_, worked := node.Daemons[key]
		worksElsewhere := w.ready[key] > w.failing[key] && (worked || w.failing[key] == 0) || worked && w.failing[key] == 0
		if worksElsewhere && !slices.Contains(node.Before.Failing, key) && !w.Ignore.Has(key) {
			problems = append(problems, w.fails(DaemonSetFails, pod))
		}
	}
	return problems
}

// movedPods excuses a revision that has never worked or that fails on an old node too, and a workload that is as well off as before.
func (w *Watch) movedPods(node *corev1.Node) (problems wait.Problems) {
	for _, pod := range w.faulty[node.Name] {
		if revision := kube.Revision(pod); !w.Worked.Has(revision) || w.failing[revision] > 0 {
			continue
		}
		if slices.ContainsFunc(w.Moved, func(moved drain.Workload) bool { return moved.Owns(pod) && w.isShort(moved) }) {
			problems = append(problems, w.fails(WorkloadFails, pod))
		}
	}
	for _, pod := range w.keepsEnding(node) {
		if slices.ContainsFunc(w.Moved, func(moved drain.Workload) bool { return moved.Owns(pod) }) {
			problems = append(problems, w.fails(WorkloadFails, pod))
		}
	}
	for _, pod := range w.failingTasks(node) {
		problems = append(problems, w.fails(WorkloadFails, pod))
	}
	return problems
}

// keepsEnding has a pod of each revision that works, and that this node's kubelet keeps ending while no old node's does.
func (w *Watch) keepsEnding(node *corev1.Node) []*corev1.Pod {
	return slices.DeleteFunc(w.ended.loopsOn(node.Name, w.Now), func(pod *corev1.Pod) bool {
		return !w.Worked.Has(kube.Revision(pod)) || w.ended.isOnAny(w.Old, kube.Revision(pod))
	})
}

func (w *Watch) isShort(workload drain.Workload) bool {
	ready := 0
	for _, revision := range w.readyAnywhere {
		if workload.Owns(revision.sample) {
			ready += revision.pods
		}
	}
	return ready < workload.Ready
}

// others has no baseline to go by, so a pod counts only if its like is Ready on an old node, and a workload's only if it crashes.
func (w *Watch) others() (problems wait.Problems) {
	found := map[string]wait.Problems{}
	for _, node := range w.Others {
		if w.Ignore.IsDown(node) {
			found[""] = append(found[""], RenewedNodeDown(node))
		}
		if !w.hasTrouble(node) {
			continue
		}
		counted := sets.New[string]()
		for _, pod := range slices.Concat(w.faulty[node.Name], w.keepsEnding(node)) {
			switch kind := w.kindOf(pod); {
			case !w.judges(node) || w.ready[kind] == 0 || counted.Has(kind) || w.Ignore.Has(kind):
			case kube.IsDaemonPod(pod):
				found[kind] = append(found[kind], w.fails(DaemonSetFails, pod))
			case w.crashes(pod) && w.failing[kind] == 0 && pod.Spec.RestartPolicy == corev1.RestartPolicyAlways:
				found[kind] = append(found[kind], w.fails(WorkloadFails, pod))
				counted.Insert(kind)
			}
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(found)) {
		oldFailing, old := w.failing[kind], w.failing[kind]+w.ready[kind]
		if kind == "" {
			oldFailing, old = len(w.Ignore.NodesDown(w.Old)), max(1, len(w.Old))
		}
		if failing, of := len(found[kind]), len(w.Others)+len(w.Own); 10*failing >= of && failing*old > oldFailing*of {
			problems = append(problems, found[kind]...)
		}
	}
	return problems
}
