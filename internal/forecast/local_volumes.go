package forecast

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/placement"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// LocalVolume is the code of a refusal for data that would end with its node.
const LocalVolume wait.Code = "local_volume"

const localVolumeDeleted wait.Code = "local_volume_deleted"

// HostData returns the paths at which a workload's pod keeps data on its node. What a daemon keeps there is the node's own.
func HostData(pod *corev1.Pod) []string {
	if drain.BelongsToNode(pod) {
		return nil
	}
	return placement.DataPaths(pod)
}

// checkHostPaths also looks at finished pods, whose output is still on the node.
func (in *inspection) checkHostPaths(pod *corev1.Pod) {
	paths := HostData(pod)
	if len(paths) == 0 {
		return
	}
	object := "The hostPath " + strings.Join(paths, ", ") + " of pod " + kube.Key(pod)
	if !in.Drain.IgnoreBudgets && !in.Drain.RuleFor(pod.Namespace, pod.Labels).DeletesLocalVolumes() {
		in.refuseData(object, pod.Spec.NodeName, drain.WorkloadOf(pod), "its pods")
		return
	}
	in.DataLoss = append(in.DataLoss, wait.Problem{Code: localVolumeDeleted, Object: object, Cause: "will be lost with node " + pod.Spec.NodeName})
}

// checkLocalVolumes refuses a node whose machine would end with the only copy of a volume, mounted or not.
func (in *inspection) checkLocalVolumes(ctx context.Context) error {
	holding := slices.DeleteFunc(in.Request.nodes(), func(node Node) bool { return !in.losesDisks(node) || len(in.local[node.Name]) == 0 })
	if len(holding) == 0 {
		return nil
	}
	claims := map[string]*corev1.PersistentVolumeClaim{}
	err := kube.Visit(ctx, "PersistentVolumeClaims", in.client.CoreV1().PersistentVolumeClaims("").List, metav1.ListOptions{},
		func(claim *corev1.PersistentVolumeClaim) { claims[claim.Spec.VolumeName] = claim })
	if err != nil {
		return err
	}
	for _, node := range holding {
		for _, volume := range in.local[node.Name] {
			if claim := claims[volume.Name]; claim != nil && volume.Status.Phase == corev1.VolumeBound {
				in.judgeClaimed(node.Name, volume, claim)
			} else {
				in.judgeReleased(node.Name, volume)
			}
		}
	}
	return nil
}

func (in *inspection) judgeClaimed(node string, volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) {
	if owner := metav1.GetControllerOf(claim); owner != nil && owner.Kind == "Pod" { // an ephemeral volume never outlives its pod
		in.givenUp.Store(volume.UID, true)
		return
	}
	object := "PersistentVolume " + volume.Name + " of claim " + kube.Key(claim)
	deleted := claim.DeletionTimestamp != nil && !placement.Retained(volume) && len(in.users[lastClaim(volume)]) == 0
	if !deleted && !in.givesUp(volume, claim.Labels) {
		in.refuseData(object, node, in.userOf(node, lastClaim(volume)), "the unfinished pods that name its claim, or for the claim's labels if none does")
		return
	}
	cause := "will be lost with node " + node
	// A volume that every node reaches holds no pod back, and if it is shared storage after all, its claim must stay.
	if pins := volume.Spec.NodeAffinity != nil || placement.OneNodeAtATime(volume); pins && !in.onlyData() {
		cause += ", and the claim will be deleted"
		in.Plan.LocalClaims = append(in.Plan.LocalClaims, claim)
	}
	in.DataLoss = append(in.DataLoss, wait.Problem{Code: localVolumeDeleted, Object: object, Cause: cause})
}

func (in *inspection) judgeReleased(node string, volume *corev1.PersistentVolume) {
	if !placement.Retained(volume) {
		return
	}
	object := "PersistentVolume " + volume.Name + ", retained from the deleted claim " + lastClaim(volume).String() + ","
	if !in.givesUp(volume, volume.Labels) {
		in.refuseData(object, node, drain.Workload{}, "that namespace or the volume's labels, or delete the PersistentVolume")
		return
	}
	in.DataLoss = append(in.DataLoss, wait.Problem{Code: localVolumeDeleted, Object: object, Cause: "will be lost with node " + node})
}

func lastClaim(volume *corev1.PersistentVolume) types.NamespacedName {
	if ref := volume.Spec.ClaimRef; ref != nil {
		return types.NamespacedName{Namespace: ref.Namespace, Name: ref.Name}
	}
	return types.NamespacedName{}
}

// givesUp needs the consent of every unfinished pod that names the volume's claim. Only without such a pod do its own labels count.
// A finished pod can keep it but not give it up, since a backup Job names a database's claim too.
func (in *inspection) givesUp(volume *corev1.PersistentVolume, own labels.Set) bool {
	claim := lastClaim(volume)
	keeps := func(pod labels.Set) bool { return !in.Drain.RuleFor(claim.Namespace, pod).DeletesLocalVolumes() }
	_, earlier := in.givenUp.Load(volume.UID)
	kept := func(pod labels.Set) bool { return in.Drain.RuleFor(claim.Namespace, pod).KeepsLocalVolumes() }
	switch users := in.users[claim]; {
	case in.Drain.IgnoreBudgets: // the whole cluster is going, so the data is only named
	case slices.ContainsFunc(users, keeps):
		return false
	case len(users) == 0 && slices.ContainsFunc(in.formerUsers[claim], kept):
		return false
	case len(users) == 0 && !earlier && !in.Drain.DeletesUnusedVolume(claim.Namespace, own):
		return false
	}
	in.givenUp.Store(volume.UID, true)
	return true
}

// userOf is zero for a claim that no pod on the node mounts.
func (in *inspection) userOf(node string, claim types.NamespacedName) drain.Workload {
	for _, p := range in.podsOn[node] {
		if slices.Contains(p.claims(), claim) {
			return p.workload
		}
	}
	return drain.Workload{}
}

func (in *inspection) refuseData(object, node string, user drain.Workload, ruleFor string) {
	remedy := "Move the data first. If it may be lost, add to drain.rules a rule with delete_local_volumes = true for " + ruleFor + "."
	if in.MayEnd {
		remedy += ` If the machine will be kept, add "local_volumes" to ignore_safeguards.`
	}
	refusal := wait.Problem{
		Code: LocalVolume, Object: object, Cause: "is stored on node " + node + ", and its data would be lost with that node", Remedy: remedy, Node: node,
	}
	if user != (drain.Workload{}) {
		refusal.Workload = user.String()
	}
	in.Refusals = append(in.Refusals, refusal)
}
