// Package inplace runs a command on the host of a drained node. A pod copies its image's files to the host and starts
// the command there as a systemd unit. The host keeps the outcome, so that a later pod can read it.
package inplace

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/hook"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const (
	// succeededAnnotation holds the id of the last run that succeeded on a node.
	succeededAnnotation = "kubecycle.io/in-place-run"
	// patience is how long the pod may be in trouble, as it is while a host starts.
	patience = time.Minute
)

// Method implements rollout.Method.
type Method struct {
	rollout.Basic
	api     API
	command Command
	digest  string
	// daemonSets are those whose stale pods are replaced after the command.
	daemonSets []types.NamespacedName
	troubles   *troubles
}

// troubles holds, by run, the last reason that its pod could not work, and since when there has been one.
type troubles struct {
	sync.Mutex
	byRun map[string]trouble
}

type trouble struct {
	cause string
	since time.Time
}

// New is for one roll. The spec has no command for another run's record, which is then only looked at.
func New(api API, spec rollout.Spec) Method {
	command := Command(ptr.Deref(spec.Command, rollout.Command{}))
	return Method{
		api: api, command: command, digest: command.digest(""), daemonSets: spec.Criteria.StaleDaemonSets(),
		troubles: &troubles{byRun: map[string]trouble{}},
	}
}

// Procedure implements rollout.Method.
func (m Method) Procedure() step.Procedure {
	procedure := step.NewProcedure("in_place",
		step.Admit(), step.Rehearse("starting the command's image", m.rehearse), step.Cordon(), step.Drain(), step.VerifyMoved(), step.Deregister(record.Drain),
		step.Command(m.digest, m.follow), step.VerifyNode(), step.Uncordon(), step.VerifyWorkloads())
	procedure.KeepsMachine = true
	procedure.Remedy = "Fix the node, or correct the command, which is then run anew. Then apply again to continue."
	return procedure
}

// Skips a node whose kubelet starts no pod, as when its machine is switched off.
func (Method) Skips(node *corev1.Node) bool { return kube.NodeSilent(node) }

// Refusals implements rollout.Method.
func (m Method) Refusals(_ context.Context, _ *step.Cluster, nodes []selection.Node) (problems wait.Problems, _ error) {
	for _, node := range nodes {
		problem := wait.Problem{Code: "host_cannot_run_command", Object: "Node " + node.Name, Node: node.Name, Remedy: "Leave it out with label_selector."}
		switch info := node.Status.NodeInfo; {
		case info.OperatingSystem == "windows", strings.HasPrefix(info.OSImage, "Bottlerocket"), strings.HasPrefix(info.OSImage, "Talos"):
			problem.Cause = "runs " + info.OSImage + ", which has no shell to run the command with"
		case m.command.Reboot && info.BootID == "":
			problem.Cause = "reports no boot ID, so nothing would show that it has rebooted"
		default:
			continue
		}
		problems = append(problems, problem)
	}
	return problems, nil
}

// MachineRefusals finds out before the drain whether admission lets the pod be created.
func (m Method) MachineRefusals(ctx context.Context, _ *step.Cluster, open step.Open) (wait.Problems, error) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: open.Name}}
	err := m.api.StartPod(ctx, m.command.pod(node, m.command.runID(open.ID)), true)
	if err == nil || wait.Transient(err) || ctx.Err() != nil {
		return nil, err
	}
	return wait.Problems{{
		Code: "command_not_delivered", Object: "The provider", Cause: "cannot " + err.Error(),
		Remedy: "Let admission allow privileged pods in kube-system.",
	}}, nil
}

// Observe follows a host whose Node is deleted and registers again.
func (m Method) Observe(ctx context.Context, records []step.Open, nodes []*corev1.Node) ([]step.Observation, error) {
	observations, err := m.Basic.Observe(ctx, records, nodes)
	for i, open := range records {
		if open.Live != nil {
			continue
		}
		if j := slices.IndexFunc(nodes, func(node *corev1.Node) bool { return node.Name == open.Name && node.UID != open.UID }); j >= 0 {
			observations[i] = step.Observation{Rejoined: nodes[j]}
		} else if open.Command != (record.CommandRun{}) {
			observations[i].Awaited = wait.Problems{{
				Code: "replacement_missing", Object: "Node " + open.Name, Cause: "has left the cluster since the command began on it",
				Remedy: "Bring it back, then apply again to continue.",
			}}
		}
	}
	return observations, err
}

// follow starts the command unless it has run, and notes its success on the Node.
func (m Method) follow(ctx context.Context, cluster *step.Cluster, open record.Record, _ step.MachineState) (wait.Problems, error) {
	node, err := cluster.Node(ctx, open.NodeRef)
	if node == nil {
		return wait.Problems{{Code: "replacement_missing", Object: "Node " + open.Name, Cause: "has left the cluster"}}, err
	}
	runID := m.command.runID(open.ID)
	if node.Annotations[succeededAnnotation] != runID {
		// After this command, a revert to the one before must run that again.
		if err := cluster.EditNode(ctx, open.NodeRef, func(node *corev1.Node) { delete(node.Annotations, succeededAnnotation) }); err != nil {
			return nil, err
		}
		if problems, err := m.run(ctx, node, runID); err != nil || len(problems) > 0 {
			return problems, err
		}
	}
	err = cluster.EditNode(ctx, open.NodeRef, func(node *corev1.Node) {
		node.Labels = labels.Merge(node.Labels, m.command.SetLabels)
		if node.Annotations[succeededAnnotation] != runID {
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, succeededAnnotation, runID)
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, selection.RenewedAt, time.Now().UTC().Format(time.RFC3339))
		}
	})
	if err != nil {
		return nil, err
	}
	return nil, cluster.DeleteStalePods(ctx, m.daemonSets, open.Name)
}

// run returns no problem once the command has succeeded, and the host has rebooted if it should.
func (m Method) run(ctx context.Context, node *corev1.Node, runID string) (wait.Problems, error) {
	problem := func(code wait.Code, cause, remedy string) wait.Problems {
		return wait.Problems{{Code: code, Object: "The command on node " + node.Name, Cause: cause, Remedy: remedy}}
	}
	pod, err := m.api.Pod(ctx, podName(node.Name))
	var seen report
	switch {
	case err != nil:
	case pod == nil:
		err = m.api.StartPod(ctx, m.command.pod(node, runID), false)
	case pod.Labels[kube.InPlaceLabel] != runID:
		err = m.api.RemovePod(ctx, pod.Name)
	default:
		if seen = reportOf(pod); seen.lost {
			err = m.api.RemovePod(ctx, pod.Name)
		}
	}
	if err != nil {
		return nil, err
	}
	log := "\nOn the host, " + hook.Redact(hook.DescribeLog(seen.log), m.command.Environment) // a record keeps only the first line
	const correct = "Correct the command, then apply again. The same one is not run twice, unless its record is accepted."
	working := pod != nil && pod.Status.Phase == corev1.PodRunning && seen == report{}
	switch lasting := m.troubles.note(runID, seen.trouble, working || seen.exit != ""); {
	case lasting.cause != "":
		return lasting.report(node.Name)
	case seen.exit == "":
		return problem("command_running", "has not been seen to end",
			"Its log on the host is /var/lib/kubecycle/in-place/"+runID+"/log. Apply again to go on waiting."), nil
	case seen.exit == "none":
		return nil, problem("command_failed", "was cut short, as by a reboot, which it must leave to in_place.reboot."+log, correct)
	case seen.exit != "0":
		return nil, problem("command_failed", "failed with exit code "+seen.exit+"."+log, correct)
	case m.command.Reboot && slices.Contains(strings.Split(seen.boot, ","), node.Status.NodeInfo.BootID):
		return problem("node_not_rebooted", "has succeeded, but the node has not come back from a reboot",
			"Check the host, and reboot it if it has not. Then apply again to continue."), nil
	}
	return nil, nil
}

// report fails once the trouble has lasted.
func (t trouble) report(node string) (wait.Problems, error) {
	problems := wait.Problems{{
		Code: "command_not_delivered", Object: "The command on node " + node, Cause: "cannot be started or followed by its pod: " + t.cause,
		Remedy: "The image needs sh and chroot, and the host systemd and util-linux. Fix that or in_place.image, then apply again to continue.",
		Source: wait.Source{Kind: "Pod", Namespace: metav1.NamespaceSystem, Name: podName(node)},
	}}
	if time.Since(t.since) > patience {
		return nil, problems
	}
	return problems, nil
}

// note remembers a trouble from one pod to the next, until one works.
func (t *troubles) note(runID, cause string, works bool) trouble {
	t.Lock()
	defer t.Unlock()
	if works {
		delete(t.byRun, runID)
	} else if cause != "" {
		t.byRun[runID] = trouble{cause: cause, since: cmp.Or(t.byRun[runID].since, time.Now())}
	}
	return t.byRun[runID]
}

// CleanUp leaves a command that still runs to its systemd unit.
func (m Method) CleanUp(ctx context.Context, open record.Record) error {
	return m.api.RemovePod(ctx, podName(open.Name))
}
