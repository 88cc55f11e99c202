package check

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
)

func (r *Run) runJob(ctx context.Context, p *Probes, node *corev1.Node) (Result, error) {
	key := probeKey{run: r, node: node.UID}
	pod, overdue, err := p.run(ctx, key, r.Job.Pod, r.Job.podSpec(node.Name))
	if err != nil {
		return Result{}, err
	}
	result := r.judgeJob(node.Name, pod, overdue)
	for i := range result.Problems {
		result.Problems[i].Source = p.sourceOf(key)
	}
	if !result.Problems.Has(Running) {
		err = p.stop(ctx, key)
	}
	return result, err
}

func (j Job) podSpec(node string) corev1.PodSpec {
	main := corev1.Container{Env: []corev1.EnvVar{{Name: "NODE_NAME", Value: node}}}
	for _, word := range j.Command {
		main.Command = append(main.Command, kube.Literal(word))
	}
	for _, name := range j.EnvironmentSecrets {
		secret := &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}}
		main.EnvFrom = append(main.EnvFrom, corev1.EnvFromSource{SecretRef: secret})
	}
	spec := j.spec(node, main)
	if j.ServiceAccount != "" {
		spec.ServiceAccountName, spec.AutomountServiceAccountToken = j.ServiceAccount, nil
	}
	return spec
}

func (c Check) judgeJob(node string, pod *corev1.Pod, overdue bool) Result {
	const remedy = "Fix the node's image or the check, then apply again to continue."
	what := "its Job on node " + node
	switch exit := exitOf(pod); {
	case exit != nil && exit.ExitCode == 0:
		return Result{}
	case exit != nil:
		cause := fmt.Sprintf("%s failed with exit code %d (%s)", what, exit.ExitCode, exit.Reason)
		return Result{Failed: true, Problems: c.problem("job_failed", cause+c.Job.logOf(exit), remedy)}
	case hasEnded(pod):
		return Result{Failed: true, Problems: c.problem("job_failed", what+" failed: "+whyNotRunning(pod), remedy)}
	case overdue:
		return Result{Failed: true, Problems: c.problem("job_failed",
			fmt.Sprintf("%s did not finish within %s: %s", what, c.Job.Timeout, whyNotRunning(pod)),
			"Fix the node's image or the check, or raise its timeout, then apply again to continue.")}
	}
	return Result{Problems: c.problem(Running, what+" has not finished: "+whyNotRunning(pod), remedy)}
}

// logOf begins on a new line, since a record keeps only the first. The provider reads no Secret, so it could not take
// one out of a log.
func (j Job) logOf(exit *corev1.ContainerStateTerminated) string {
	switch log := strings.TrimSpace(exit.Message); {
	case log == "":
		return ""
	case len(j.EnvironmentSecrets) > 0 || j.ServiceAccount != "":
		return ".\nIts log is not shown, since the Job is given credentials"
	default:
		return ".\nIts log ends:\n  " + strings.ReplaceAll(log, "\n", "\n  ") + "\n(end of the log)"
	}
}
