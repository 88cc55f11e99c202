package forecast_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/placement"
)

const refused, deleted = "local_volume", "local_volume_deleted"

// deleting makes a rule of each selector. An empty one stands for the namespace, and one after "keep " says false.
func deleting(selectors ...string) drain.Options {
	var options drain.Options
	for _, text := range selectors {
		text, keeps := strings.CutPrefix(text, "keep ")
		rule := drain.Rule{Namespace: "shop", DeleteLocalVolumes: new(!keeps)}
		if text != "" {
			rule.Selector, _ = labels.Parse(text)
		}
		options.Rules = append(options.Rules, rule)
	}
	return options
}

// localData is data on node a, with a change to its volume and its claim.
func localData(change func(*corev1.PersistentVolume, *corev1.PersistentVolumeClaim)) objects {
	all := data("a", corev1.ReadWriteOnce)
	change(all[0].(*corev1.PersistentVolume), all[1].(*corev1.PersistentVolumeClaim))
	return all
}

func claimOfApp(app string) objects {
	return localData(func(_ *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) {
		claim.Labels = labels.Set{"app": app}
	})
}

func TestWhoseRulesAClaimFollows(t *testing.T) {
	unlabelled := data("a", corev1.ReadWriteOnce)
	waiting := func(pod *corev1.Pod) { pod.Spec.NodeName = "" }
	finished := func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodSucceeded }
	postgres, backup := pods("postgres", "a", mountsData, waiting), pods("backup", "a", mountsData, waiting)
	finishedPostgres := pods("postgres", "a", mountsData, finished)
	check(t, map[string]scenario{
		"its pod's, before a wider rule":   {has: []objects{postgres, unlabelled}, options: deleting("keep app=postgres", ""), want: refused},
		"its pod's, against an exclusion":  {has: []objects{postgres, unlabelled}, options: deleting("app!=postgres"), want: refused},
		"its pod's, and not its own":       {has: []objects{postgres, claimOfApp("cache")}, options: deleting("app=cache"), want: refused},
		"those of all of its pods":         {has: []objects{postgres, backup, unlabelled}, options: deleting("app=backup"), want: refused},
		"not those of a finished pod":      {has: []objects{pods("backup", "a", mountsData, finished), unlabelled}, options: deleting("app=backup"), want: refused},
		"but a finished pod may keep it":   {has: []objects{finishedPostgres, claimOfApp("db")}, options: deleting("keep app=postgres", ""), want: refused},
		"unused, by its label":             {has: []objects{claimOfApp("cache")}, options: deleting("keep app=postgres", "app=cache"), want: deleted},
		"unused, by its namespace":         {has: []objects{unlabelled}, options: deleting(""), want: deleted},
		"unused, not by a label it lacks":  {has: []objects{unlabelled}, options: deleting("app!=postgres"), want: refused},
		"unused, nor by a missing key":     {has: []objects{unlabelled}, options: deleting("!keep"), want: refused},
		"unused, and perhaps a kept pod's": {has: []objects{unlabelled}, options: deleting("keep app=postgres", ""), want: refused},
	})
}

func TestAVolumeWhoseClaimIsDeleted(t *testing.T) {
	released := func(policy corev1.PersistentVolumeReclaimPolicy) objects {
		return localData(func(volume *corev1.PersistentVolume, _ *corev1.PersistentVolumeClaim) {
			volume.Status.Phase, volume.Spec.PersistentVolumeReclaimPolicy = corev1.VolumeReleased, policy
		})[:1]
	}
	terminating := func(policy corev1.PersistentVolumeReclaimPolicy) objects {
		return localData(func(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) {
			volume.Spec.PersistentVolumeReclaimPolicy, claim.DeletionTimestamp, claim.Finalizers = policy, new(metav1.Now()), []string{"held"}
		})
	}
	check(t, map[string]scenario{
		"retained":                   {has: []objects{released("Retain")}, want: refused},
		"retained and given up":      {has: []objects{released("Retain")}, options: deleting(""), want: deleted},
		"about to be deleted":        {has: []objects{released("Delete")}},
		"about to be retained":       {has: []objects{terminating("Retain")}, want: refused},
		"held by a pod that uses it": {has: []objects{terminating("Delete"), pods("web", "ab", mountsData)[:1], budget(2)}, want: refused},
		"going with its claim":       {has: []objects{terminating("Delete")}, want: deleted},
	})
}

func writesToHost(pod *corev1.Pod) {
	with(corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/data"}})(pod)
	pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "data"}}
}

func TestDataUnderEveryMethod(t *testing.T) {
	onHost, volume := pods("web", "ab", writesToHost), data("a", corev1.ReadWriteOnce)
	finished := func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodSucceeded }
	check(t, map[string]scenario{
		"a hostPath":                     {has: []objects{onHost}, want: refused},
		"a hostPath that is given up":    {has: []objects{onHost}, options: deleting("app=web"), want: deleted},
		"a finished pod's":               {has: []objects{pods("web", "a", writesToHost, finished)}, want: refused},
		"a daemon's":                     {has: []objects{pods("agent", "a", writesToHost, ownedBy("apps/v1", "DaemonSet", "agent"))}},
		"on a machine that is kept":      {has: []objects{onHost, volume}, fate: placement.Returns},
		"on a machine that may end":      {has: []objects{onHost, volume}, fate: placement.Returns, mayEnd: true, want: refused + " " + refused},
		"on one that another tool ends":  {has: []objects{onHost, volume}, noDrain: true, want: refused + " " + refused},
		"whose pods are for that tool":   {has: []objects{pods("web", "a", unmanaged)}, noDrain: true},
		"in a cluster that is torn down": {has: []objects{onHost, volume}, options: drain.Options{IgnoreBudgets: true}, want: deleted + " " + deleted},
	})
}

func TestWhatAPodMayLoseWithoutConsent(t *testing.T) {
	const scratchRefused, safe = "pod_emptydir_data", "cluster-autoscaler.kubernetes.io/safe-to-evict"
	annotated := func(key, value string, changes ...change) []objects {
		return []objects{pods("web", "ab", append(changes, func(pod *corev1.Pod) { pod.Annotations = map[string]string{key: value} })...)}
	}
	onDisk := with(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	inMemory := with(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}})
	check(t, map[string]scenario{
		"an emptyDir in memory":     {has: []objects{pods("web", "ab", inMemory)}},
		"safe to evict":             {has: annotated(safe, " True", onDisk)},
		"unless a rule says no":     {has: annotated(safe, "true", onDisk), options: ruled(drain.Rule{DeleteEmptyDirData: new(false)}), want: scratchRefused},
		"but not its hostPath":      {has: annotated(safe, "true", writesToHost), want: refused},
		"with no controller":        {has: annotated(safe, "true", unmanaged), want: "pod_gone_for_good"},
		"a volume that it lists":    {has: annotated(safe+"-local-volumes", "cache, data", onDisk)},
		"one that it does not":      {has: annotated(safe+"-local-volumes", "cache", onDisk), want: scratchRefused},
		"one that Istio added":      {has: annotated("sidecar.istio.io/status", `{"volumes":["istio-envoy","data"]}`, onDisk)},
		"its own, beside a sidecar": {has: annotated("sidecar.istio.io/status", `{"volumes":["istio-envoy"]}`, onDisk), want: scratchRefused},
	})
}
