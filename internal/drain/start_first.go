package drain

import (
	"context"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// The codes of a pod whose replacement starts first. Starting has StartTimeout for its limit, and then becomes NotAvailable.
const (
	Starting     wait.Code = "replacement_pod_starting"
	NotAvailable wait.Code = "replacement_pod_not_available"
	awaitsTurn   wait.Code = "replacement_pod_queued"
)

const fixWorkload = "Fix the workload or the new node, then apply again to continue."

// MaxSurge returns how many extra pods a Deployment allows. That is none under Recreate, where two copies may corrupt
// data, and none in a rollout that is paused or stuck, which has its own use for them.
func MaxSurge(deployment *appsv1.Deployment) int {
	if isStuck(deployment) {
		return 0
	}
	return surgeOf(deployment)
}

func isStuck(deployment *appsv1.Deployment) bool {
	halted := deployment.Spec.Paused || deploymentCondition(deployment, appsv1.DeploymentProgressing).Status == corev1.ConditionFalse
	return halted && hasOldPods(deployment)
}

func surgeOf(deployment *appsv1.Deployment) int {
	update := deployment.Spec.Strategy.RollingUpdate
	if update == nil || deployment.Spec.Replicas == nil || deployment.DeletionTimestamp != nil {
		return 0
	}
	surge, _ := intstr.GetScaledValueFromIntOrPercent(update.MaxSurge, int(*deployment.Spec.Replicas), true)
	return surge
}

func hasOldPods(deployment *appsv1.Deployment) bool {
	return deployment.Status.UpdatedReplicas < deployment.Status.Replicas
}

// MayStartFirst reports a pod beside which, as far as its own spec, its rule and its budget show, its replacement can start.
func (o Options) MayStartFirst(pod *corev1.Pod, budgets Budgets) bool {
	forbidden := o.StartReplacementsFirst == nil && slices.ContainsFunc(budgets.covering(pod), budget.forbidsEviction)
	return o.StartsFirst() && CanRunTwice(pod) && !forbidden && o.RuleFor(pod.Namespace, pod.Labels).Action != Evict
}

// CanRunTwice reports a Deployment's pod with no disk of its own.
func CanRunTwice(pod *corev1.Pod) bool {
	attachesDisk := func(v corev1.Volume) bool {
		return v.AWSElasticBlockStore != nil || v.GCEPersistentDisk != nil || v.AzureDisk != nil || v.Cinder != nil ||
			v.VsphereVolume != nil || v.ISCSI != nil || v.RBD != nil || v.FC != nil
	}
	return WorkloadOf(pod).Kind == Deployment && !slices.ContainsFunc(pod.Spec.Volumes, attachesDisk)
}

// surge is one Deployment's progress on this node.
type surge struct {
	// ready is how many available pods it must keep, and template what it had as its last pod was released.
	ready    int
	template corev1.PodTemplateSpec
	// releasedAt is by Drainer.elapsed, and unschedulable is how many of its pods already found no node then.
	releasedAt    time.Duration
	unschedulable int
}

// startMove is what to do next about a pod whose replacement starts first.
type startMove int

const (
	// evictAsUsual gives up on starting first, and evictReplaced follows its success.
	evictAsUsual startMove = iota
	evictReplaced
	releasePod
	awaitTurn
	awaitRollout
	awaitReplacement
	giveBack
	keepPod
)

// start is all that decides a startMove.
type start struct {
	WorkloadStatus
	surge
	pod *corev1.Pod
	now time.Time
	// overdue means that StartTimeout has passed, and patient that half of the drain's own time has not.
	overdue, patient bool
	// stalled means that no replacement on this node has been seen starting for a while, and nodeFollows that the drain makes room.
	stalled, nodeFollows bool
	// excused means that no gate waits for the workload.
	excused bool
}

// next lets a pod start first even if a rollout has begun since the forecast and does not finish, since a new node may be the cause.
func (s start) next() startMove {
	if s.deployment == nil {
		return evictAsUsual
	}
	switch inRollout := s.deployment.Status.ObservedGeneration < s.deployment.Generation || hasOldPods(s.deployment); {
	case Released(s.pod):
		return s.nextOnceReleased()
	case surgeOf(s.deployment) == 0:
		return evictAsUsual
	case inRollout && s.patient && !isStuck(s.deployment): // the rollout will replace the pod itself
		return awaitRollout
	case len(s.Released) >= surgeOf(s.deployment), inRollout && len(s.Released) > 0:
		return awaitTurn
	}
	return releasePod
}

func (s start) nextOnceReleased() startMove {
	_, unschedulable := longestUnschedulable(s.WorkloadStatus)
	switch available := s.Available("", s.now); {
	case s.Desired == 0 || !equality.Semantic.DeepEqual(s.template, s.deployment.Spec.Template): // it would outlive either
		return giveBack
	case available >= min(s.ready, s.Desired):
		return evictReplaced
	case s.stalled && (unschedulable > s.unschedulable && s.nodeFollows || strings.Contains(s.CannotCreate, "exceeded quota")): // the two cannot run at once
		return evictAsUsual
	case s.excused && (s.overdue || slices.ContainsFunc(s.Pods, kube.PodCrashing)):
		return evictAsUsual
	case !s.overdue:
		return awaitReplacement
	case s.othersStandBy() && available >= s.Desired-s.maxUnavailable():
		return evictReplaced
	}
	return keepPod
}

func (s start) maxUnavailable() int {
	update := s.deployment.Spec.Strategy.RollingUpdate
	if update == nil {
		return s.Desired
	}
	most, _ := intstr.GetScaledValueFromIntOrPercent(update.MaxUnavailable, s.Desired, false)
	return most
}

// startReplacement has a pod's ReplicaSet make another while this one serves. It returns no problem once the pod may be evicted.
func (d *Drainer) startReplacement(ctx context.Context, pod *corev1.Pod, group *group) (startMove, wait.Problems, error) {
	if !kube.PodReady(pod) || !Released(pod) && (!d.plan.StartFirst.Has(pod.UID) || group.labelsAreFixed) {
		return evictAsUsual, nil, nil
	}
	status, err := group.status(ctx)
	if err != nil {
		return evictAsUsual, nil, err
	}
	elapsed := d.elapsed()
	if len(status.Released) > 0 && slices.ContainsFunc(status.Pods, func(pod *corev1.Pod) bool { return isStarting(pod, status) }) {
		d.lastStarting.Store(int64(elapsed))
	}
	move := start{
		WorkloadStatus: status, surge: group.surge, pod: pod, now: time.Now(),
		overdue:     elapsed-group.releasedAt >= d.options.StartTimeout+status.MinReady,
		excused:     !group.mustRecover,
		patient:     elapsed < d.options.Timeout/2,
		stalled:     elapsed-time.Duration(d.lastStarting.Load()) >= noRoomAfter,
		nodeFollows: d.plan.nodeFollows() && d.options.CapacityCheck != Strict,
	}.next()
	switch move {
	case releasePod:
		err = editPod(ctx, d.client, pod, func(pod *corev1.Pod) { release(pod, status.deployment) })
		if d.options.StartReplacementsFirst == nil && refusedByAdmission(ctx, d.client, err, podRule(pod, "pods", "patch")) {
			group.labelsAreFixed = true
			return evictAsUsual, nil, nil
		}
		if len(status.Released) == 0 {
			_, group.unschedulable = longestUnschedulable(status)
		}
		group.ready = max(group.ready, status.Workload.Ready, status.Ready())
		group.template, group.releasedAt = status.deployment.Spec.Template, elapsed
		group.noteRelease(pod)
		d.lastStarting.Store(int64(elapsed))
		return move, podProblem(Starting, pod, "keeps running until its replacement is available", fixWorkload), err
	case awaitReplacement:
		return move, withTrouble(status, podProblem(Starting, pod, "keeps running until its replacement is available", fixWorkload)), nil
	case awaitTurn:
		return move, podProblem(awaitsTurn, pod, "waits for room in the maxSurge of "+status.String(), ""), nil
	case giveBack, awaitRollout:
		if move == giveBack {
			err = takeBack(ctx, d.client, pod)
		}
		return move, podProblem(awaitsTurn, pod, "waits for the rollout of "+status.String(), "Let that rollout finish, then apply again to continue."), err
	case keepPod:
		remedy := fixWorkload
		if status.othersStandBy() {
			remedy += ` If its pods are Ready only while they lead, give them a rule with action = "evict" in drain.rules.`
		}
		cause := "was kept, since its replacement was not available within " + wait.Brief(d.options.StartTimeout)
		return move, withTrouble(status, podProblem(NotAvailable, pod, cause, remedy)), nil
	default:
		return move, nil, nil
	}
}

func isStarting(pod *corev1.Pod, status WorkloadStatus) bool {
	available := kube.PodAvailable(pod, status.MinReady, time.Now()) && !status.isNoTarget(pod)
	return pod.Spec.NodeName != "" && !available && !kube.PodFailing(pod, time.Now())
}

// release notes all that a later run needs in the same write. With the Deployment as an owner, the pod is deleted with it.
func release(pod *corev1.Pod, deployment *appsv1.Deployment) {
	if hash, has := pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]; has {
		pod.Labels[releasedLabel] = hash
		delete(pod.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
		pod.OwnerReferences = append(pod.OwnerReferences,
			metav1.OwnerReference{APIVersion: appsv1.SchemeGroupVersion.String(), Kind: Deployment, Name: deployment.Name, UID: deployment.UID})
	}
}
