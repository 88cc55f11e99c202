package forecast_test

import (
	"cmp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/forecast"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/placement"
)

// scenario is a cluster with the nodes a and b, and the dead node z. Turns is "a" unless it says otherwise, as in "a b" or "ab".
type scenario struct {
	has             []objects
	turns           string
	fate            placement.Fate
	options         drain.Options
	mayEnd, noDrain bool
	// want lists the codes of all that the forecast says.
	want string
}

func check(t *testing.T, scenarios map[string]scenario) {
	nodes := map[rune]*corev1.Node{
		'a': node("a", corev1.ConditionTrue), 'b': node("b", corev1.ConditionTrue), 'z': node("z", corev1.ConditionUnknown),
	}
	for name, s := range scenarios {
		t.Run(name, func(t *testing.T) {
			request := forecast.Request{Drain: s.options, MayEnd: s.mayEnd, NoDrain: s.noDrain}
			for names := range strings.FieldsSeq(cmp.Or(s.turns, "a")) {
				var turn []forecast.Node
				for _, name := range names {
					turn = append(turn, forecast.Node{Node: nodes[name], Fate: s.fate})
				}
				request.Turns, request.Window = append(request.Turns, turn), len(turn)
			}
			client := clientOf(append(slices.Concat(s.has...), nodes['a'], nodes['b'], nodes['z']))
			found, err := (&forecast.Forecaster{Client: client}).Forecast(t.Context(), request)
			require.NoError(t, err)
			var codes []string
			all := slices.Concat(found.Refusals, found.Unplaced, found.Delays, found.Downtime, found.DataLoss, found.Notices)
			for _, problem := range all {
				codes = append(codes, string(problem.Code))
			}
			require.Equal(t, s.want, strings.Join(codes, " "), all.Error())
		})
	}
}

func TestDowntime(t *testing.T) {
	const down, allDown, never = "only_pod_evicted", "all_pods_evicted", "budget_needs_every_replica"
	single, startFirst := pods("web", "a"), drain.Options{StartReplacementsFirst: new(true)}
	atOnce := ruled(drain.Rule{Action: drain.Evict})
	mounting := append(pods("web", "a", mountsData), deployment(1)...)
	unready := func(pod *corev1.Pod) { pod.Status.Conditions = nil }
	check(t, map[string]scenario{
		"one replica":                   {has: []objects{single}, want: down},
		"one that is down already":      {has: []objects{pods("web", "a", unready)}},
		"one under a budget":            {has: []objects{single, budget(1)}, want: never},
		"one that is forced":            {has: []objects{single, budget(1)}, options: ruled(drain.Rule{ForceAfter: time.Minute}), want: down},
		"one left on a node that ends":  {has: []objects{single, budget(1)}, options: ruled(drain.Rule{Action: drain.Leave}), want: down},
		"one left on a node that stays": {has: []objects{single}, fate: placement.Returns, options: ruled(drain.Rule{Action: drain.Leave})},
		"one that is waited for":        {has: []objects{single}, options: ruled(drain.Rule{Action: drain.Wait}), want: "pod_still_running"},

		"one that starts first":  {has: []objects{single, budget(1), deployment(1)}, options: startFirst},
		"also after a rollout":   {has: []objects{single, deployment(0)}},
		"nor on a disk":          {has: []objects{mounting, data("", corev1.ReadWriteOnce)}, options: startFirst, want: down},
		"though on a file share": {has: []objects{mounting, data("", corev1.ReadWriteMany)}, options: startFirst},

		"two on one node":             {has: []objects{pods("web", "aa")}},
		"that a rule evicts at once":  {has: []objects{pods("web", "aa")}, options: atOnce, want: allDown},
		"two on one node, and budget": {has: []objects{pods("web", "aa"), budget(2)}},
		"two, of which one stays":     {has: []objects{pods("web", "ab")}},
		"two behind a surge":          {has: []objects{pods("web", "ab")}, turns: "a b", fate: placement.Surged},
		"two in one window":           {has: []objects{pods("web", "ab")}, turns: "ab", fate: placement.Surged, options: atOnce, want: allDown},
		"two that may meet on a node": {has: []objects{pods("web", "ab")}, turns: "a b", fate: placement.Replaced, options: atOnce, want: allDown},

		"a pod with no controller": {
			has: []objects{pods("web", "a", unmanaged)}, options: drain.Options{EvictUnmanagedPods: true}, want: "pod_gone_for_good",
		},
	})
}

func TestCapacity(t *testing.T) {
	crowded, stuck := pods("web", "abb", large), pods("web", "ab", pinned)
	autoscaler := pods("scaler", "b", func(pod *corev1.Pod) { pod.Spec.Containers[0].Image = "example.com/cluster-autoscaler:v1.34.0" })
	pending := func(pod *corev1.Pod) { pod.Status = corev1.PodStatus{Phase: corev1.PodPending} }
	checking := func(check drain.CapacityCheck) drain.Options { return drain.Options{CapacityCheck: check} }
	check(t, map[string]scenario{
		"behind a surge":       {has: []objects{crowded}, fate: placement.Surged, options: checking(drain.Strict)},
		"until a replacement":  {has: []objects{crowded}, fate: placement.Replaced, want: "pods_wait_for_node"},
		"which strict forbids": {has: []objects{crowded}, fate: placement.Replaced, options: checking(drain.Strict), want: "pod_would_wait"},
		"more than a budget lets go": {
			has: []objects{pods("web", "aabb", large), budget(2)}, fate: placement.Returns, want: "budget_cannot_recover pods_wait_for_node",
		},
		"no room for good":                      {has: []objects{crowded}, want: "pod_stranded"},
		"but an autoscaler":                     {has: []objects{crowded, autoscaler}, want: "pods_wait_for_node"},
		"which require_capacity does not count": {has: []objects{crowded, autoscaler}, options: checking(drain.Required), want: "pod_unschedulable"},

		"pinned":               {has: []objects{stuck, autoscaler}, fate: placement.Surged, want: "pod_stranded"},
		"to a node that stays": {has: []objects{stuck}, fate: placement.Returns, want: "pods_wait_for_node"},
		"unchecked":            {has: []objects{stuck}, options: checking(drain.Off)},
		"allowed":              {has: []objects{stuck}, options: ruled(drain.Rule{AllowStranded: true}), want: "pods_left_pending"},
		"left":                 {has: []objects{stuck}, options: ruled(drain.Rule{Action: drain.Leave})},
		"on a dead node":       {has: []objects{pods("web", "zb", pinned)}, turns: "z"},
		"Pending already":      {has: []objects{pods("web", "ab", pinned, pending)}},
		"a placeholder":        {has: []objects{pods("web", "ab", pinned, func(pod *corev1.Pod) { pod.Spec.Priority = new(int32(-1)) })}},
		"another scheduler": {
			has:     []objects{pods("web", "ab", pinned, func(pod *corev1.Pod) { pod.Spec.SchedulerName = "volcano" })},
			options: checking(drain.Strict), want: "pod_placement_unknown",
		},
	})
}

func TestWhatPodsHold(t *testing.T) {
	local, stateful := data("a", corev1.ReadWriteOnce), ownedBy("apps/v1", "StatefulSet", "web")
	database, giveUp := append(pods("web", "a", stateful, mountsData), pods("web", "bb", stateful)[1]), drain.Rule{DeleteLocalVolumes: new(true)}
	scratch := pods("web", "ab", with(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}))
	job := pods("web", "a", ownedBy("batch/v1", "Job", "web"))
	check(t, map[string]scenario{
		"a local volume":        {has: []objects{database, local}, want: "local_volume"},
		"that nothing mounts":   {has: []objects{local}, want: "local_volume"},
		"on a node that stays":  {has: []objects{database, local}, fate: placement.Returns, options: ruled(giveUp), want: "pods_wait_for_node"},
		"given up by its pod":   {has: []objects{database, local}, options: ruled(giveUp), want: "local_volume_deleted"},
		"after an earlier rule": {has: []objects{database, local}, options: ruled(drain.Rule{}, giveUp), want: "local_volume"},
		"by a pod that waits for it": {
			has:     []objects{pods("web", "a", stateful, mountsData, func(pod *corev1.Pod) { pod.Spec.NodeName = "" }), local},
			options: ruled(giveUp), want: "local_volume_deleted",
		},
		"whose claim nothing would make again": {
			has: []objects{pods("web", "a", mountsData), local, budget(2)}, options: ruled(giveUp), want: "pod_stranded local_volume_deleted",
		},
		"an ephemeral one": {has: []objects{data("a", corev1.ReadWriteOnce, metav1.OwnerReference{Kind: "Pod", Controller: new(true)})}},

		"an emptyDir":        {has: []objects{scratch}, want: "pod_emptydir_data"},
		"given up by a rule": {has: []objects{scratch}, options: ruled(drain.Rule{DeleteEmptyDirData: new(true)})},
		"kept by a rule": {
			has: []objects{scratch}, want: "pod_emptydir_data",
			options: drain.Options{DeleteEmptyDirData: true, Rules: []drain.Rule{{Namespace: "shop", DeleteEmptyDirData: new(false)}}},
		},
		"given up for all": {has: []objects{scratch}, options: drain.Options{DeleteEmptyDirData: true, Rules: []drain.Rule{{Action: drain.Last}}}},
		"given up in another namespace": {
			has: []objects{scratch}, options: ruled(drain.Rule{Namespace: "ci", DeleteEmptyDirData: new(true)}), want: "pod_emptydir_data",
		},

		"a Job":             {has: []objects{job}, want: "job_interrupted"},
		"a Job with a rule": {has: []objects{job}, options: ruled(drain.Rule{Action: drain.Evict})},
		"not safe to evict": {
			has: []objects{pods("web", "ab", func(pod *corev1.Pod) {
				pod.Annotations = map[string]string{"cluster-autoscaler.kubernetes.io/safe-to-evict": "False"}
			})},
			want: "pod_not_safe_to_evict",
		},
	})
}
