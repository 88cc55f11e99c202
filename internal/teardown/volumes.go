package teardown

import (
	"cmp"
	"context"
	"path"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/sweep"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

var volumeID = regexp.MustCompile(`^vol-[0-9a-f]+$`)

// ebsVolumeOf is empty for a PersistentVolume that is not on EBS.
func ebsVolumeOf(volume *corev1.PersistentVolume) string {
	var id string
	if csi := volume.Spec.CSI; csi != nil && (csi.Driver == "ebs.csi.aws.com" || csi.Driver == "ebs.csi.eks.amazonaws.com") {
		id = csi.VolumeHandle
	} else if builtIn := volume.Spec.AWSElasticBlockStore; builtIn != nil {
		id = path.Base(builtIn.VolumeID)
	}
	return volumeID.FindString(id)
}

func (g *Cluster) persistentVolumes(ctx context.Context) ([]*corev1.PersistentVolume, error) {
	return kube.List[*corev1.PersistentVolume](ctx, "PersistentVolumes", g.Kube.CoreV1().PersistentVolumes().List, metav1.ListOptions{})
}

func (g *Cluster) volumes(ctx context.Context, nodes []*corev1.Node) (map[string]sweep.PersistentVolume, error) {
	all, err := g.persistentVolumes(ctx)
	var undrained []*corev1.Pod
	if err == nil && g.DeleteVolumes {
		undrained, err = g.Kube.PodsOn(ctx, namesOf(slices.DeleteFunc(slices.Clone(nodes), isDrained))...)
	}
	return judgeVolumes(all, undrained, g.DeleteVolumes), err
}

// judgeVolumes says which EBS volumes may be deleted, and why each other stays. Undrained are the pods that the teardown leaves running.
func judgeVolumes(all []*corev1.PersistentVolume, undrained []*corev1.Pod, deleteVolumes bool) map[string]sweep.PersistentVolume {
	usedBy := map[string]*corev1.Pod{}
	for _, pod := range undrained {
		for _, claim := range drain.ClaimsOf(pod) {
			usedBy[pod.Namespace+"/"+claim] = pod
		}
	}
	volumes := map[string]sweep.PersistentVolume{}
	for _, volume := range all {
		id := ebsVolumeOf(volume)
		if id == "" {
			continue
		}
		var judged sweep.PersistentVolume
		if claim := volume.Spec.ClaimRef; claim != nil {
			judged.Claim = claim.Namespace + "/" + claim.Name
		}
		switch policy, user := volume.Spec.PersistentVolumeReclaimPolicy, usedBy[judged.Claim]; {
		case policy != corev1.PersistentVolumeReclaimDelete:
			judged.KeptFor = "its PersistentVolume has the policy " + string(policy)
		case judged.Claim == "", volume.Annotations["pv.kubernetes.io/provisioned-by"] == "":
			judged.KeptFor = "its PersistentVolume " + volume.Name + " was not provisioned for a claim"
		case !deleteVolumes:
			judged.KeptFor = "its policy is Delete, but delete_volumes is not set"
		case user != nil:
			judged.KeptFor = "pod " + kube.Key(user) + " uses it on node " + user.Spec.NodeName + ", which is not drained"
		}
		judged.KeptFor = cmp.Or(volumes[id].KeptFor, judged.KeptFor) // two PersistentVolumes can name one volume
		volumes[id] = judged
	}
	return volumes
}

// deleteClaims has the CSI controller delete the volumes that are to go, and gives it time if it has shown that it works.
// The PersistentVolumes stay until then, so a later run still finds what this one began.
func (g *Cluster) deleteClaims(ctx context.Context, controllerWorks bool) error {
	if !g.DeleteVolumes {
		return nil
	}
	scope, err := g.scope(ctx, sweep.Volumes)
	if err != nil {
		return err
	}
	found, err := sweep.Find(ctx, g.Cloud, scope)
	doomed := sets.New[string]()
	for _, finding := range found.Of(sweep.Volumes) {
		doomed.Insert(finding.ID)
	}
	if err != nil || doomed.Len() == 0 {
		return err
	}
	remaining := func(ctx context.Context) ([]*corev1.PersistentVolume, error) {
		all, err := g.persistentVolumes(ctx)
		return slices.DeleteFunc(all, func(volume *corev1.PersistentVolume) bool {
			return !doomed.Has(ebsVolumeOf(volume)) || volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete
		}), err
	}
	volumes, err := remaining(ctx)
	if err == nil {
		err = wait.Each(ctx, volumes, g.deleteClaim)
	}
	if err != nil || !controllerWorks {
		return err
	}
	_, err = wait.AWhile(ctx, g.ControllerTimeout, func(ctx context.Context) (problems wait.Problems, _ error) {
		volumes, err := remaining(ctx)
		for _, volume := range volumes {
			problems = append(problems, wait.Problem{
				Code: "not_gone_yet", Object: "PersistentVolume " + volume.Name, Cause: "is not gone yet",
				Remedy: "Check the CSI controller, or raise timeouts.delete, then destroy again.",
			})
		}
		return problems, err
	})
	return err
}

// deleteClaim also deletes the finished pods that mounted it, which a drain leaves and which would hold it for ever.
func (g *Cluster) deleteClaim(ctx context.Context, volume *corev1.PersistentVolume) error {
	claim := volume.Spec.ClaimRef
	if claim == nil {
		return nil
	}
	object := "PersistentVolumeClaim " + claim.Namespace + "/" + claim.Name
	finished, err := g.Kube.Pods(ctx, claim.Namespace, metav1.ListOptions{FieldSelector: "status.phase!=Pending,status.phase!=Running"})
	if err == nil {
		finished = slices.DeleteFunc(finished, func(pod *corev1.Pod) bool { return !slices.Contains(drain.ClaimsOf(pod), claim.Name) })
		err = wait.Each(ctx, finished, g.Kube.DeletePod)
	}
	if err != nil {
		return err
	}
	return wait.Retry(ctx, func(ctx context.Context) error {
		err := g.Kube.CoreV1().PersistentVolumeClaims(claim.Namespace).Delete(ctx, claim.Name, *metav1.NewPreconditionDeleteOptions(string(claim.UID)))
		if apierrors.IsConflict(err) { // a later claim of the same name
			return nil
		}
		return kube.DeadWebhook(object, kube.IgnoreNotFound("delete "+object, err))
	})
}
