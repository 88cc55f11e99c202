//go:build cluster

package upgrade

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// runtimeLabel says which of the CNI's DaemonSets a node belongs to.
const runtimeLabel = "runtime.kubecycle.io/kube-system.aws-node"

// site is a scenario's cluster.
type site struct {
	*labtest.Cluster
	release release
	// ids holds, by alias, those of all that has existed, since records outlive what they name.
	ids map[string]string
}

func newSite(t *testing.T, r release, s scenario) *site {
	c := &site{Cluster: labtest.New(t), release: r, ids: map[string]string{}}
	c.Must(c.StartAWS(t.Context()))
	s.build(c)
	c.nameCluster()
	return c
}

// view is the cluster at one moment.
type view struct {
	nodes      []*corev1.Node
	pods       []corev1.Pod
	daemonSets map[string]*appsv1.DaemonSet
	services   []corev1.Service
}

func (c *site) look() view {
	pods, err := c.Kube.CoreV1().Pods(metav1.NamespaceAll).List(c.T.Context(), metav1.ListOptions{})
	c.Must(err)
	services, err := c.Kube.CoreV1().Services("shop").List(c.T.Context(), metav1.ListOptions{})
	c.Must(err)
	return view{nodes: c.AllNodes(), pods: pods.Items, daemonSets: c.DaemonSets(), services: services.Items}
}

// summary is the same in every run of a scenario. So it places a Deployment's pods
// only where they are being drained: elsewhere the scheduler may break a tie.
func (v view) summary() []string {
	var lines []string
	for _, node := range v.nodes {
		var parts []string
		for _, pod := range v.pods {
			if nodeOf(pod) == node.Name && (isDaemon(pod) || node.Spec.Unschedulable) {
				parts = append(parts, phaseOf(pod)+ownerOf(pod))
			}
		}
		slices.Sort(parts)
		state := node.Status.NodeInfo.ContainerRuntimeVersion
		if slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeNotReady }) {
			state += ", not Ready"
		}
		lines = append(lines, node.Name+" ("+state+"): "+strings.Join(parts, ", "))
	}
	replicas := map[string]int{}
	for _, pod := range v.pods {
		if !isDaemon(pod) {
			replicas[phaseOf(pod)+ownerOf(pod)]++
		}
	}
	for _, name := range slices.Sorted(maps.Keys(replicas)) {
		lines = append(lines, fmt.Sprintf("%d of %s", replicas[name], name))
	}
	for _, service := range v.services {
		lines = append(lines, "Service "+service.Name)
	}
	for name, set := range v.daemonSets {
		if set.Status.ObservedGeneration < set.Generation {
			lines = append(lines, "the controller has not seen "+name)
		}
	}
	return lines
}

// withoutLeftovers drops the unscheduled pod that a finished hand-over leaves. The controller
// deletes it when it is nudged, or sooner if something else makes it look.
func (v view) withoutLeftovers(summary []string) []string {
	summary = slices.Clone(summary)
	for i, node := range v.nodes {
		if i < len(summary) && !strings.HasSuffix(node.Labels[runtimeLabel], "-moving") {
			summary[i], _, _ = strings.Cut(summary[i], ", unscheduled ")
		}
	}
	return summary
}

// await returns the cluster once it is as a recording says.
func (c *site) await(summary []string, after string) view {
	for deadline := time.Now().Add(labtest.Patience); ; time.Sleep(30 * time.Millisecond) {
		now := c.look()
		if slices.Equal(now.withoutLeftovers(summary), now.withoutLeftovers(now.summary())) {
			return now
		}
		if time.Now().After(deadline) {
			require.Equal(c.T, summary, now.summary(), "the cluster is not as it was recorded after %s", after)
		}
	}
}

// awaitNextSecond keeps a node that is about to join from having the creation time of an
// older one. A record tells the two apart by that time, which has whole seconds.
func awaitNextSecond(nodes []*corev1.Node) {
	for _, node := range nodes {
		time.Sleep(time.Until(node.CreationTimestamp.Add(time.Second)))
	}
}

func isDaemon(pod corev1.Pod) bool {
	return pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] == "" && !isReleased(pod)
}

// isReleased reports a pod that a drain has taken out of its ReplicaSet.
func isReleased(pod corev1.Pod) bool { return pod.Labels["kubecycle.io/pod-template-hash"] != "" }

// ownerOf names a pod's DaemonSet or Deployment.
func ownerOf(pod corev1.Pod) string {
	owner := metav1.GetControllerOf(&pod)
	if isReleased(pod) {
		return "released " + pod.Labels["app"]
	}
	if owner == nil {
		return pod.Name
	}
	return strings.TrimSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
}

// nodeOf also knows the node of a DaemonSet's pod that is not scheduled.
func nodeOf(pod corev1.Pod) string {
	if pod.Spec.NodeName != "" || !isDaemon(pod) || pod.Spec.Affinity == nil {
		return pod.Spec.NodeName
	}
	return pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0].MatchFields[0].Values[0]
}

// phaseOf is empty for a Ready pod.
func phaseOf(pod corev1.Pod) string {
	switch {
	case pod.DeletionTimestamp != nil:
		return "terminating "
	case pod.Spec.NodeName == "":
		return "unscheduled "
	case !isReady(pod):
		return "unready "
	}
	return ""
}

func isReady(pod corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	})
}
