package health

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// settling is how long a container that has restarted must run to count. With no readiness probe, a pod in a crash loop is
// Ready between its crashes.
const settling = 10 * time.Second

// longestLoop is the longest run of a container that is taken for part of a crash loop.
const longestLoop = 2 * time.Minute

// Daemon is a DaemonSet together with the variants that were split from it.
type Daemon struct {
	*appsv1.DaemonSet
	names []string
	// wanted and unavailable count its pods in the whole cluster.
	wanted, unavailable int
}

// Daemons holds a cluster's by namespace/name.
type Daemons map[string]*Daemon

// DaemonsOf leaves out those that are being deleted.
func DaemonsOf(all []*appsv1.DaemonSet) Daemons {
	daemons := Daemons{}
	for _, set := range all {
		if !daemonset.IsVariant(set) && set.DeletionTimestamp == nil {
			daemons[kube.Key(set)] = &Daemon{DaemonSet: set}
		}
	}
	for _, set := range all {
		if daemon := daemons[daemonset.OriginalOf(set).String()]; daemon != nil {
			daemon.names = append(daemon.names, set.Name)
			daemon.wanted += int(set.Status.DesiredNumberScheduled)
			daemon.unavailable += int(set.Status.NumberUnavailable)
		}
	}
	return daemons
}

// Owns reports a pod of the DaemonSet that is neither finished nor being deleted.
func (d *Daemon) Owns(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.Kind == "DaemonSet" && pod.Namespace == d.Namespace && slices.Contains(d.names, owner.Name) && kube.PodActive(pod)
}

// trouble is empty when one of the node's pods is a Ready one of the DaemonSet.
func (d *Daemon) trouble(node *corev1.Node, pods []*corev1.Pod, now time.Time) (string, wait.Source) {
	cause, source := "has no pod on node "+node.Name, wait.Source{Kind: "DaemonSet", Namespace: d.Namespace, Name: d.Name}
	for _, pod := range pods {
		if !d.Owns(pod) {
			continue
		}
		why := justRestarted(pod, now)
		if !kube.PodReadyOn(pod, node) {
			why = kube.WhyNotReadyOn(pod, node)
		}
		if why == "" {
			return "", wait.Source{}
		}
		cause, source = "is not Ready on node "+node.Name+": pod "+pod.Name+": "+why, kube.SourceOf(pod)
	}
	return cause, source
}

// justRestarted is empty once each container has settled since its restart. In a loop, that takes outliving its last run.
func justRestarted(pod *corev1.Pod, now time.Time) string {
	for _, status := range pod.Status.ContainerStatuses {
		if status.RestartCount > 0 && status.State.Running != nil && now.Sub(status.State.Running.StartedAt.Time) < settling+shortRun(status) {
			return "container " + status.Name + " has only just restarted" + kube.LastExit(status)
		}
	}
	return ""
}

// shortRun is how long a container ran before its latest restart. It is zero unless that looks like a crash loop.
func shortRun(status corev1.ContainerStatus) time.Duration {
	last := status.LastTerminationState.Terminated
	if status.RestartCount < 2 || last == nil || strings.HasSuffix(last.Reason, "Unknown") { // as after a reboot
		return 0
	}
	if ran := last.FinishedAt.Sub(last.StartedAt.Time); ran < longestLoop {
		return ran
	}
	return 0
}

// belongsOn reports a DaemonSet that has a pod on the node, or that is to have one and can.
func (d *Daemon) belongsOn(node *corev1.Node, pods []*corev1.Pod) bool {
	return slices.ContainsFunc(pods, d.Owns) || daemonset.RunsOn(d.DaemonSet, node) && d.affinityMetBy(pods)
}

// affinityMetBy reports whether a node with these pods is known to meet the DaemonSet's required pod affinity.
func (d *Daemon) affinityMetBy(pods []*corev1.Pod) bool {
	affinity := d.Spec.Template.Spec.Affinity
	if affinity == nil || affinity.PodAffinity == nil {
		return true
	}
	return !slices.ContainsFunc(affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution, func(term corev1.PodAffinityTerm) bool {
		selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
		return err != nil || !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return selector.Matches(labels.Set(pod.Labels)) })
	})
}

// Lacks reports a node that is to have a Ready pod of the DaemonSet, and has none among these.
func (d *Daemon) Lacks(node *corev1.Node, pods []*corev1.Pod, now time.Time) bool {
	cause, _ := d.trouble(node, pods, now)
	return cause != "" && d.belongsOn(node, pods)
}

// ReadyDaemons maps the DaemonSets that were Ready on a node to how many pods each then lacked in the whole cluster. It is
// stored in records.
type ReadyDaemons map[string]int

// ReadyOn takes the baseline of a node that runs these pods.
func (ds Daemons) ReadyOn(node *corev1.Node, pods []*corev1.Pod, ignored Ignored, now time.Time) ReadyDaemons {
	ready := ReadyDaemons{}
	for key, daemon := range ds {
		if cause, _ := daemon.trouble(node, pods, now); cause == "" && !ignored.Has(key) {
			ready[key] = daemon.unavailable
		}
	}
	return ready
}

// Regression is a DaemonSet that was Ready on the old node, and is not on the new one.
type Regression struct {
	*Daemon
	Problem wait.Problem
	// lacked is its entry in ReadyDaemons.
	lacked int
}

// Regressions leaves out a DaemonSet that has gone, or that does not select the new node.
func (ds Daemons) Regressions(before ReadyDaemons, node *corev1.Node, pods []*corev1.Pod, ignored Ignored, now time.Time) (found []Regression) {
	for _, key := range slices.Sorted(maps.Keys(before)) {
		daemon := ds[key]
		if daemon == nil || ignored.Has(key) || !daemon.belongsOn(node, pods) {
			continue
		}
		if cause, source := daemon.trouble(node, pods, now); cause != "" {
			found = append(found, Regression{Daemon: daemon, lacked: before[key], Problem: wait.Problem{
				Code: "daemonset_regressed", Object: "DaemonSet " + key, Cause: "was Ready on the old node, and " + cause,
				Remedy: orIgnore("Fix that pod, or the node's image", key), Source: source,
			}})
		}
	}
	return found
}

// Newcomers returns the DaemonSets that fail on the node, and of which the old node has shown neither that they work nor that they fail.
func (ds Daemons) Newcomers(ready ReadyDaemons, before Before, node *corev1.Node, pods []*corev1.Pod, ignored Ignored, now time.Time) (found []Regression) {
	for _, key := range slices.Sorted(maps.Keys(ds)) {
		if _, worked := ready[key]; worked || ignored.Has(key) || slices.Contains(before.Failing, key) || !ds[key].Lacks(node, pods, now) {
			continue
		}
		cause, source := ds[key].trouble(node, pods, now)
		found = append(found, Regression{Daemon: ds[key], Problem: wait.Problem{
			Code: "daemonset_not_ready", Object: "DaemonSet " + key, Cause: cause, Remedy: orIgnore("Fix that pod, or the node's image", key), Source: source,
		}})
	}
	return found
}

// FailsOn reports a pod of the DaemonSet that is not Ready, among the pods of one node.
func (d *Daemon) FailsOn(pods []*corev1.Pod) bool {
	return slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return d.Owns(pod) && !kube.PodReady(pod) })
}

// MayFailElsewhere tells from its status alone whether a DaemonSet that fails on one node is worth a list of its pods.
func (d *Daemon) MayFailElsewhere() bool { return d.unavailable > 1 }

// MayBeWidespread tells from the DaemonSet's status alone whether IsWidespread is worth a list of its pods.
func (r Regression) MayBeWidespread() bool {
	return r.unavailable-r.lacked > 1 && r.IsWidespread(r.unavailable, r.wanted)
}

// IsWidespread reports a DaemonSet that has begun to fail on at least half of the old nodes that it worked on, so that
// the new node is not the cause. One pod that restarts somewhere, or a node that was long broken, proves nothing.
func (r Regression) IsWidespread(failing, of int) bool {
	return failing > r.lacked && 2*(failing-r.lacked) >= of-r.lacked
}

// Unavailable names the DaemonSets that lack pods.
func (ds Daemons) Unavailable(ignored Ignored) (problems wait.Problems) {
	for _, key := range slices.Sorted(maps.Keys(ds)) {
		if daemon := ds[key]; daemon.unavailable > 0 && !ignored.Has(key) {
			problems = append(problems, wait.Problem{
				Code: "daemonset_unavailable", Object: "DaemonSet " + key,
				Cause: fmt.Sprintf("is not available on %d of its %s", daemon.unavailable, wait.Count(daemon.wanted, "node")),
			})
		}
	}
	return problems
}
