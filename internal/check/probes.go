package check

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Running is the code of a check whose pods are under way.
const Running wait.Code = "check_running"

const (
	container = "check"
	// grace is how long Kubernetes leaves a Job to its run, first past its timeout and then past its end.
	grace = time.Minute
)

// Probes holds the Jobs that one run has started. Each also has a deadline and a time to live, so that Kubernetes
// removes it after a kill even if no run follows.
type Probes struct {
	lease *kube.Lease

	lacksService atomic.Bool

	mu      sync.Mutex
	jobs    map[probeKey]*probe
	skipped wait.Problems
}

// NewProbes is for the run that holds the Lease.
func NewProbes(lease *kube.Lease) *Probes { return &Probes{lease: lease, jobs: map[probeKey]*probe{}} }

// Run is one check that runs pods, for one record.
type Run struct {
	Check
	passedOn types.UID
	// chosen holds the old nodes that a pod_network check uses, and full those whose kubelet has refused its pod.
	chosen [2]types.UID
	full   []types.UID
	// connectedFor is nil unless its pods reach each other.
	connectedFor func() time.Duration
}

// Peers are the nodes that a pod_network check may connect to, the best first.
type Peers struct {
	Nodes []*corev1.Node
	// MayLack lets even a declared check pass if there is none.
	MayLack bool
}

// On is called until the check passes or fails, and then has removed its Jobs.
func (r *Run) On(ctx context.Context, p *Probes, node *corev1.Node, peers Peers) (result Result, err error) {
	switch {
	case r.passedOn == node.UID:
	case r.Job != nil:
		result, err = r.runJob(ctx, p, node)
	default:
		result, err = r.connectToPeer(ctx, p, node, peers)
	}
	if err == nil && len(result.Problems) == 0 {
		r.passedOn = node.UID
	}
	return result, err
}

// probeKey names one pod of one check.
type probeKey struct {
	run *Run
	// node is the one that is checked, peer the one that it connects to, and end says on which of them the pod runs.
	node, peer types.UID
	end        int
}

type probe struct {
	job types.NamespacedName
	// wanted means that a check has asked for it since the last Sweep.
	created, hadPod, wanted bool
	age                     func() time.Duration
}

// spec runs on the node whatever its taints and its cordon.
func (p Pod) spec(node string, main corev1.Container) corev1.PodSpec {
	main.Name, main.Image, main.TerminationMessagePolicy = container, p.Image, corev1.TerminationMessageFallbackToLogsOnError
	spec := corev1.PodSpec{
		NodeName: node, Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}}, Containers: []corev1.Container{main},
		RestartPolicy: corev1.RestartPolicyNever, TerminationGracePeriodSeconds: new(int64(2)), AutomountServiceAccountToken: new(false),
	}
	for _, name := range p.ImagePullSecrets {
		spec.ImagePullSecrets = append(spec.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
	return spec
}

func (p Pod) job(name, check string, spec corev1.PodSpec) *batchv1.Job {
	meta := metav1.ObjectMeta{Labels: map[string]string{kube.CheckLabel: name}, Annotations: map[string]string{kube.CheckLabel: check}}
	job := &batchv1.Job{ObjectMeta: meta, Spec: batchv1.JobSpec{
		BackoffLimit: new(int32(0)), Template: corev1.PodTemplateSpec{ObjectMeta: meta, Spec: spec},
		ActiveDeadlineSeconds: new(int64((p.Timeout + grace).Seconds())), TTLSecondsAfterFinished: new(int32(grace.Seconds())),
	}}
	job.Name, job.Namespace = name, p.Namespace
	return job
}

func newJobName() string { return kube.Name + "-check-" + rand.String(10) }

// MayCreate finds out, with no change, whether the check's Job is allowed.
func (p *Probes) MayCreate(ctx context.Context, c Check) (Result, error) {
	pod := c.PodNetwork
	if c.Job != nil {
		pod = &c.Job.Pod
	}
	err := p.create(ctx, pod.job(newJobName(), c.Name, pod.spec("", corev1.Container{})), metav1.DryRunAll)
	if err == nil || wait.Transient(err) || ctx.Err() != nil {
		return Result{}, err
	}
	return Result{Lasting: true, Problems: c.problem("check_cannot_run", "cannot "+err.Error(),
		"Check its namespace, and grant the role in examples/permissions/rbac-checks.yaml there.")}, nil
}

func (p *Probes) create(ctx context.Context, job *batchv1.Job, dryRun ...string) error {
	return wait.Retry(ctx, func(ctx context.Context) error {
		_, err := p.lease.BatchV1().Jobs(job.Namespace).Create(ctx, job, metav1.CreateOptions{DryRun: dryRun})
		if err == nil || apierrors.IsAlreadyExists(err) {
			return nil
		}
		return fmt.Errorf("create a Job in namespace %s: %w", job.Namespace, err)
	})
}

// run starts a Job unless it runs already. Its pod is nil until there is one. If someone deletes that, it starts afresh.
func (p *Probes) run(ctx context.Context, key probeKey, settings Pod, spec corev1.PodSpec) (pod *corev1.Pod, overdue bool, err error) {
	p.mu.Lock()
	if p.jobs[key] == nil {
		p.jobs[key] = &probe{job: types.NamespacedName{Namespace: settings.Namespace, Name: newJobName()}, age: wait.Stopwatch(ctx)}
	}
	started := p.jobs[key]
	started.wanted = true
	p.mu.Unlock()
	if !started.created {
		spec, err := p.lease.WithinQuota(ctx, settings.Namespace, spec)
		if err != nil {
			return nil, false, err
		}
		if err := p.create(ctx, settings.job(started.job.Name, key.run.Name, spec)); err != nil {
			return nil, false, err
		}
		started.created = true
	}
	pods, err := p.lease.Pods(ctx, settings.Namespace, metav1.ListOptions{LabelSelector: kube.CheckLabel + "=" + started.job.Name})
	switch {
	case err != nil:
		return nil, false, err
	case len(pods) > 0 && pods[0].DeletionTimestamp == nil:
		pod, started.hadPod = pods[0], true
	case started.hadPod:
		return nil, false, p.stop(ctx, key)
	}
	return pod, started.age() > settings.Timeout, nil
}

// sourceOf lets an error quote why a Job that has no pod could not create one.
func (p *Probes) sourceOf(key probeKey) wait.Source {
	p.mu.Lock()
	defer p.mu.Unlock()
	started := p.jobs[key]
	if started == nil || started.hadPod {
		return wait.Source{}
	}
	return wait.Source{Kind: "Job", Namespace: started.job.Namespace, Name: started.job.Name}
}

func (p *Probes) stop(ctx context.Context, keys ...probeKey) error {
	return wait.Each(ctx, keys, func(ctx context.Context, key probeKey) error {
		p.mu.Lock()
		started := p.jobs[key]
		p.mu.Unlock()
		if started == nil {
			return nil
		}
		if err := p.remove(ctx, started.job); err != nil {
			return err
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.jobs, key)
		return nil
	})
}

func (p *Probes) remove(ctx context.Context, job types.NamespacedName) error {
	return wait.Retry(ctx, func(ctx context.Context) error {
		withPods := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
		return kube.IgnoreNotFound("delete Job "+job.String(), p.lease.BatchV1().Jobs(job.Namespace).Delete(ctx, job.Name, withPods))
	})
}

func (p *Probes) skip(c Check, node *corev1.Node, reason string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.skipped = append(p.skipped, c.problem("check_left_out", "did not run on node "+node.Name+", since "+reason, "")...)
}

// Skipped names the nodes that have passed without a check.
func (p *Probes) Skipped() wait.Problems {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.skipped)
}

// Sweep removes the Jobs that no check has asked for since the last Sweep. No check may be running beside it.
func (p *Probes) Sweep(ctx context.Context) error {
	var unwanted []probeKey
	for key, started := range p.jobs {
		if !started.wanted {
			unwanted = append(unwanted, key)
		}
		started.wanted = false
	}
	return p.stop(ctx, unwanted...)
}

// StopAll removes this run's Jobs.
func (p *Probes) StopAll(ctx context.Context) error {
	return p.stop(ctx, slices.Collect(maps.Keys(p.jobs))...)
}

// RemoveLeftovers removes the Jobs of killed runs. It comes before this run's first.
func (p *Probes) RemoveLeftovers(ctx context.Context, namespace string) error {
	jobs, err := kube.List[*batchv1.Job](ctx, "Jobs", p.lease.BatchV1().Jobs(namespace).List, metav1.ListOptions{LabelSelector: kube.CheckLabel})
	if err != nil {
		return err
	}
	return wait.Each(ctx, jobs, func(ctx context.Context, job *batchv1.Job) error {
		return p.remove(ctx, types.NamespacedName{Namespace: namespace, Name: job.Name})
	})
}

// whyNotRunning is for a pod that is nil, or has not got as far as it should.
func whyNotRunning(pod *corev1.Pod) string {
	switch {
	case pod == nil:
		return "it has no pod"
	case pod.Status.Phase == corev1.PodFailed && pod.Status.Reason != "":
		return "the kubelet refuses its pod: " + pod.Status.Reason + ": " + excerpt(pod.Status.Message)
	case pod.Status.Phase == corev1.PodRunning:
		return "it is running"
	}
	return excerpt(kube.WhyNotReady(pod))
}

// exitOf is nil until the check's container has ended. A sidecar may keep its pod running.
func exitOf(pod *corev1.Pod) *corev1.ContainerStateTerminated {
	if pod != nil {
		for _, status := range pod.Status.ContainerStatuses {
			if status.Name == container {
				return status.State.Terminated
			}
		}
	}
	return nil
}

func hasEnded(pod *corev1.Pod) bool {
	return pod != nil && (kube.PodFinished(pod) || exitOf(pod) != nil)
}
