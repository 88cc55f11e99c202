package forecast

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const evictRegardless = `To evict such pods regardless, give them a rule with action = "evict" in drain.rules.`

// controllers is what decides whether an evicted pod is made again.
type controllers struct {
	namespaces map[string]*corev1.Namespace
	quotas     map[string][]*corev1.ResourceQuota
	// nodeNames holds the nodeName of the templates that have one.
	nodeNames    map[drain.Workload]string
	statefulSets map[drain.Workload]*appsv1.StatefulSet
	jobs         map[drain.Workload]*batchv1.Job
}

// checkSuccessors refuses to evict a pod whose controller could not make another, and waits for a Job's instead.
func (in *inspection) checkSuccessors(ctx context.Context) error {
	if len(in.samples) == 0 {
		return nil
	}
	found, err := in.readControllers(ctx)
	if err != nil {
		return err
	}
	samples := slices.SortedFunc(maps.Values(in.samples), func(a, b *corev1.Pod) int { return cmp.Compare(kube.Key(a), kube.Key(b)) })
	lostJobs := sets.New[drain.Workload]()
	for _, pod := range samples {
		workload := drain.WorkloadOf(pod)
		if _, full := exceeded(found.quotas[pod.Namespace], pod, true); full {
			in.overQuota.Insert(workload)
		}
		switch cause, remedy := found.obstacle(pod); {
		case cause != "" && workload.Kind == drain.Job:
			lostJobs.Insert(workload)
		case cause != "" && !in.Drain.RuleFor(pod.Namespace, pod.Labels).AllowStranded:
			in.Refusals = append(in.Refusals, podProblem("pod_not_recreated", pod,
				"would not come back if it were evicted: "+cause, remedy+" "+evictRegardless))
		}
	}
	in.checkJobs(found.jobs, lostJobs)
	if !in.Drain.RollsBack {
		in.checkStatefulSets(found.statefulSets)
	}
	return nil
}

// obstacle is empty when nothing is known to keep the pod's controller from making another on some other node.
func (c controllers) obstacle(pod *corev1.Pod) (cause, remedy string) {
	workload := drain.WorkloadOf(pod)
	if node := c.nodeNames[workload]; node != "" {
		return workload.String() + " has nodeName " + node + " in its template", `Remove that, or give it a rule with action = "leave".`
	}
	if violation := podSecurityViolation(c.namespaces[pod.Namespace], pod); violation != "" {
		return violation, "Make the workload meet that level, or relax the namespace's label."
	}
	if overdrawn, is := exceeded(c.quotas[pod.Namespace], pod, false); is {
		return overdrawn, "Raise the quota."
	}
	return "", ""
}

func (in *inspection) readControllers(ctx context.Context) (controllers, error) {
	c := controllers{
		namespaces: map[string]*corev1.Namespace{}, quotas: map[string][]*corev1.ResourceQuota{}, nodeNames: map[drain.Workload]string{},
		statefulSets: map[drain.Workload]*appsv1.StatefulSet{}, jobs: map[drain.Workload]*batchv1.Job{},
	}
	note := func(kind string, object metav1.Object, template corev1.PodTemplateSpec) drain.Workload {
		workload := drain.Workload{Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName()}
		if template.Spec.NodeName != "" {
			c.nodeNames[workload] = template.Spec.NodeName
		}
		return workload
	}
	kinds := sets.New[string]()
	for _, pod := range in.samples {
		kinds.Insert(drain.WorkloadOf(pod).Kind)
	}
	core, apps := in.client.CoreV1(), in.client.AppsV1()
	err := kube.Follow(ctx, in.client, "namespaces", core.Namespaces(), func(namespace *corev1.Namespace) { c.namespaces[namespace.Name] = namespace })
	if err == nil {
		err = kube.Follow(ctx, in.client, "ResourceQuotas", core.ResourceQuotas(""), func(quota *corev1.ResourceQuota) {
			c.quotas[quota.Namespace] = append(c.quotas[quota.Namespace], quota)
		})
	}
	if err == nil && kinds.Has(drain.Deployment) {
		err = kube.Follow(ctx, in.client, "Deployments", apps.Deployments(""), func(d *appsv1.Deployment) {
			if workload := note(drain.Deployment, d, d.Spec.Template); drain.MaxSurge(d) > 0 {
				in.surging.Insert(workload)
			}
		})
	}
	if err == nil && kinds.Has(drain.StatefulSet) {
		err = kube.Follow(ctx, in.client, "StatefulSets", apps.StatefulSets(""), func(set *appsv1.StatefulSet) {
			c.statefulSets[note(drain.StatefulSet, set, set.Spec.Template)] = set
		})
	}
	if err == nil && kinds.Has(drain.Job) {
		err = kube.Follow(ctx, in.client, "Jobs", in.client.BatchV1().Jobs(""), func(job *batchv1.Job) {
			c.jobs[note(drain.Job, job, job.Spec.Template)] = job
		})
	}
	return c, err
}

// checkStatefulSets finds those that have no budget and a pod down, and so give up none.
func (in *inspection) checkStatefulSets(all map[drain.Workload]*appsv1.StatefulSet) {
	named := sets.New[drain.Workload]()
	for _, node := range in.Request.nodes() {
		for _, p := range in.podsOn[node.Name] {
			set, rule := all[p.workload], in.Drain.RuleFor(p.Namespace, p.Labels)
			overridden := rule.Action == drain.Evict || rule.ForceAfter > 0 || rule.AllowStranded || in.budgets.Cover(p.Namespace, p.Labels)
			if set == nil || set.Status.ReadyReplicas >= ptr.Deref(set.Spec.Replicas, 1) || overridden || !p.ready || !in.moves(p) || !kube.NodeReady(node.Node) {
				continue
			}
			in.Delayed.Insert(node.Name)
			if !named.Has(p.workload) {
				named.Insert(p.workload)
				in.Delays = append(in.Delays, wait.Problem{
					Code: "statefulset_short", Object: p.workload.String(), Workload: p.workload.String(),
					Remedy: "Fix its other pods first. " + evictRegardless,
					Cause:  fmt.Sprintf("has %d of its %d pods Ready and no budget, so a drain waits for the others", set.Status.ReadyReplicas, *set.Spec.Replicas),
				})
			}
		}
	}
}
