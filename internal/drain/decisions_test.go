package drain

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// podsOf has a pod for each letter: R is Ready, n has only just turned Ready, s runs and is not Ready, c crashes, u is unschedulable, and - is missing.
func podsOf(states string) (pods []*corev1.Pod) {
	for i, state := range states {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("app-", i)}, Spec: corev1.PodSpec{NodeName: "a"}}
		pod.Status.Phase = corev1.PodRunning
		switch state {
		case '-':
			continue
		case 'R':
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		case 'n':
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}}
		case 'c':
			pod.Status.ContainerStatuses = []corev1.ContainerStatus{{RestartCount: 2}}
		case 'u':
			pod.Spec.NodeName, pod.Status.Phase = "", corev1.PodPending
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable}}
		}
		pods = append(pods, pod)
	}
	return pods
}

func TestWhetherAWorkloadCanSpareAPod(t *testing.T) {
	ordered := &appsv1.StatefulSet{}
	parallel := &appsv1.StatefulSet{Spec: appsv1.StatefulSetSpec{PodManagementPolicy: appsv1.ParallelPodManagement}}
	for name, test := range map[string]struct {
		pods    string
		ordinal int
		before  int
		set     *appsv1.StatefulSet
		given   eviction
		want    wait.Code
	}{
		"one of two":                       {pods: "RR", before: 2},
		"a single replica":                 {pods: "R", before: 1},
		"the last, while another starts":   {pods: "Rs", before: 2, want: lastReadyPod},
		"or is only just Ready":            {pods: "Rn", before: 2, want: lastReadyPod},
		"or is not made":                   {pods: "R-", before: 2, want: lastReadyPod},
		"or finds no node":                 {pods: "Ru", before: 2, want: lastReadyPod},
		"unless that waits for this node":  {pods: "Ru", before: 2, given: eviction{waiting: 1}},
		"and no third is starting":         {pods: "Rus", before: 3, given: eviction{waiting: 1}, want: lastReadyPod},
		"or a budget decides":              {pods: "Rs", before: 2, given: eviction{hasBudget: true}},
		"a leader":                         {pods: "Rs", before: 1},
		"beside one that has long crashed": {pods: "Rc", before: 1, want: lastReadyPod},
		"which can only wait itself":       {pods: "Rc", before: 1, given: eviction{mayWait: true}},

		"of a whole StatefulSet":        {pods: "RRR", ordinal: 2, before: 3, set: ordered},
		"with another down":             {pods: "RRc", before: 2, set: parallel, want: statefulSetShort},
		"and a budget":                  {pods: "RRc", before: 2, set: ordered, given: eviction{hasBudget: true}},
		"but a lower ordinal down":      {pods: "cRR", ordinal: 2, before: 2, set: ordered, given: eviction{hasBudget: true}, want: statefulSetShort},
		"which is started in any order": {pods: "cRR", ordinal: 2, before: 2, set: parallel, given: eviction{hasBudget: true}},
		"whose others wait here":        {pods: "Ruu", before: 3, set: ordered, given: eviction{waiting: 2}},
		"and one for another node":      {pods: "Ruu", before: 3, set: ordered, given: eviction{waiting: 1}, want: statefulSetShort},
	} {
		t.Run(name, func(t *testing.T) {
			e, pods := test.given, podsOf(test.pods)
			e.WorkloadStatus = WorkloadStatus{Workload: Workload{Ready: test.before}, Desired: len(test.pods), Pods: pods, statefulSet: test.set}
			e.pod, e.MinReady, e.now = pods[test.ordinal], time.Minute, time.Now()
			code, _ := e.objection()
			require.Equal(t, test.want, code)
		})
	}
}

func TestTheNextMoveOfAPodThatStartsFirst(t *testing.T) {
	type change func(*start)
	overdue := func(s *start) { s.overdue = true }
	stalled := func(s *start) { s.stalled = true }
	mayBeUnavailable := func(s *start) { s.deployment.Spec.Strategy.RollingUpdate.MaxUnavailable = new(intstr.FromInt32(1)) }
	inRollout := func(s *start) { s.deployment.Status.Replicas = 1 }
	for name, test := range map[string]struct {
		// pods are those in the ReplicaSet, which wants two.
		pods     string
		released bool
		changes  []change
		want     startMove
	}{
		"at first":                    {"RR", false, nil, releasePod},
		"with no surge left":          {"Rs", false, []change{func(s *start) { s.Released = podsOf("R") }}, awaitTurn},
		"under Recreate":              {"RR", false, []change{func(s *start) { s.deployment.Spec.Strategy.RollingUpdate = nil }}, evictAsUsual},
		"in a rollout":                {"RR", false, []change{inRollout}, awaitRollout},
		"that takes too long":         {"RR", false, []change{inRollout, func(s *start) { s.patient = false }}, releasePod},
		"or is paused":                {"RR", false, []change{inRollout, func(s *start) { s.deployment.Spec.Paused = true }}, releasePod},
		"one pod at a time":           {"Rc", false, []change{inRollout, func(s *start) { s.patient, s.Released = false, podsOf("R") }}, awaitTurn},
		"while the new one boots":     {"Rs", true, nil, awaitReplacement},
		"or is only just Ready":       {"Rn", true, nil, awaitReplacement},
		"once it is available":        {"RR", true, nil, evictReplaced},
		"after a scale-down":          {"R", true, []change{func(s *start) { s.Desired = 1 }}, evictReplaced},
		"or one to zero":              {"", true, []change{func(s *start) { s.Desired = 0 }}, giveBack},
		"or a new template":           {"Rs", true, []change{func(s *start) { s.template.Name = "earlier" }}, giveBack},
		"when time is up":             {"Rs", true, []change{overdue}, keepPod},
		"and it may be a standby":     {"Rs", true, []change{overdue, mayBeUnavailable}, evictReplaced},
		"but not if it crashes":       {"Rc", true, []change{overdue, mayBeUnavailable}, keepPod},
		"unless no gate waits for it": {"Rc", true, []change{func(s *start) { s.excused = true }}, evictAsUsual},
		"with no room on a surge":     {"Ru", true, []change{stalled}, awaitReplacement},
		"or until the node is back":   {"Ru", true, []change{stalled, func(s *start) { s.nodeFollows = true }}, evictAsUsual},
		"but not for an older pod":    {"uc", true, []change{stalled, func(s *start) { s.nodeFollows, s.unschedulable = true, 1 }}, awaitReplacement},
		"with no quota":               {"R", true, []change{stalled, func(s *start) { s.CannotCreate = "exceeded quota: pods" }}, evictAsUsual},
		"refused by a webhook":        {"R", true, []change{stalled, overdue, func(s *start) { s.CannotCreate = "denied" }}, keepPod},
	} {
		t.Run(name, func(t *testing.T) {
			update := &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromInt32(1)), MaxUnavailable: new(intstr.FromString("25%"))}
			deployment := &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Replicas: new(int32(2)), Strategy: appsv1.DeploymentStrategy{RollingUpdate: update}}}
			s := start{
				WorkloadStatus: WorkloadStatus{Desired: 2, Pods: podsOf(test.pods), MinReady: time.Minute, deployment: deployment},
				surge:          surge{ready: 2}, pod: podsOf("R")[0], now: time.Now(), patient: true,
			}
			if test.released {
				s.pod.Labels = map[string]string{releasedLabel: "hash"}
			}
			for _, change := range test.changes {
				change(&s)
			}
			require.Equal(t, test.want, s.next())
		})
	}
}

func TestAHoldIsLiftedAlthoughTheListOfMarksWasOverwritten(t *testing.T) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{corev1.LabelHostname: "a"}}}
	Holding(Hold, NoHostname)(node)
	node.Annotations[string(RolloutMarker)] = string(KeepFromKarpenter)

	LiftHold(node)
	require.Empty(t, node.Spec.Taints)
	require.Equal(t, "a", node.Labels[corev1.LabelHostname])
	require.Equal(t, []Mark{KeepFromKarpenter}, RolloutMarker.On(node))
}
