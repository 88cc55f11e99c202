//go:build cluster

package live

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/histories"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// pastRenewDeadline is how long a run stays frozen: less than that, and no other run could take its Lease.
const pastRenewDeadline = 32 * time.Second

// A timeout that passes early on a busy machine is only one more failure to survive.
func timeout(patient bool) string {
	if patient {
		return "45s"
	}
	return "4s"
}

func configurationOf(rollouts []histories.Rollout, patient bool) string {
	var text strings.Builder
	list := func(names ...string) []byte {
		refs := []string{}
		for _, name := range names {
			refs = append(refs, "kube-system/"+name)
		}
		encoded, _ := json.Marshal(refs)
		return encoded
	}
	for _, r := range rollouts {
		argument := func(set bool, format string, args ...any) {
			if set {
				fmt.Fprintf(&text, format+"\n", args...)
			}
		}
		argument(true, `resource "kubecycle_node_rollout" %q {`, r.Name)
		argument(true, "method = %q\nmax_surge = %d\nmax_unavailable = %d\npaused = %t", r.Method, r.MaxSurge, r.MaxUnavailable, r.Paused)
		argument(true, "wait_for_daemonsets = %s\ngate_timeout = %q", list(r.WaitFor()...), timeout(patient))
		argument(true, "drain = { timeout = %q, start_replacements_first = %t }", timeout(patient), r.StartFirst)
		argument(r.TemplateDrift, "launch_template_drift = true")
		argument(r.Kubelet != "", `kubelet_version = ">= %s"`, r.Kubelet)
		argument(r.DaemonSet != "", "daemonsets = %s", list(r.DaemonSet))
		argument(r.MaxNodes > 0, "max_nodes_per_apply = %d", r.MaxNodes)
		argument(true, `soak = %q`, map[bool]string{true: "1s", false: "0s"}[r.Soak])
		argument(true, "node_selector = {")
		argument(r.Group != "", "%q = %q", lab.GroupLabel, r.Group)
		argument(r.Node != "", `"kubernetes.io/hostname" = %q`, r.Node)
		argument(true, "}\n}")
	}
	return text.String()
}

const guardConfiguration = `
resource "kubecycle_node_group_guard" "this" {
  cluster_name       = "prod"
  auto_scaling_group = "workers"
  drain              = { timeout = %q }
}`

func (c *cluster) configure(tf **labtest.Terraform, configuration string) *labtest.Terraform {
	if *tf == nil {
		*tf = c.Terraform(configuration)
		(*tf).Env = append((*tf).Env, "KUBECYCLE_ALLOW_TEARDOWN=prod/workers")
	}
	(*tf).Configure(configuration)
	return *tf
}

func (c *cluster) Plan(rollouts []histories.Rollout) (string, bool) {
	tf := c.configure(&c.rollouts, configurationOf(rollouts, true))
	code, output := tf.Background("plan", "-lock=false", "-detailed-exitcode").Wait()
	return labtest.Flatten(output), code != 0
}

func (c *cluster) Run(run histories.Run) (failure, violation error) {
	var tf *labtest.Terraform
	command := "apply"
	if run.Guard {
		tf, command = c.configure(&c.guard, fmt.Sprintf(guardConfiguration, timeout(run.Patient))), "destroy"
		tf.Apply("-lock=false") // a destroy uses the arguments that were last applied
	} else {
		tf = c.configure(&c.rollouts, configurationOf(run.Rollouts, run.Patient))
	}
	tf.Env = append(tf.Env, "KUBECYCLE_ACCEPT_FAILURE="+strings.Join(run.Accept, ","))

	w := &writes{cluster: c, run: run, frozen: make(chan struct{})}
	c.Gateway.Intercept(w.toKubernetes)
	c.AWS.Intercept(w.toAWS)
	defer c.Gateway.Intercept(nil)
	defer c.AWS.Intercept(nil)
	start := func() (*lab.Process, <-chan error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		process, ended := tf.Background(command, "-auto-approve", "-lock=false"), make(chan error, 1)
		w.process = process
		go func() {
			code, output := process.Wait()
			if _, text, _ := strings.Cut(output, "Error: "); code != 0 {
				ended <- errors.New(cmp.Or(labtest.Flatten(text), "killed"))
			}
			close(ended)
		}()
		return process, ended
	}

	first, firstEnded := start()
	select {
	case failure = <-firstEnded:
		if w.wasKilled() {
			c.ExpireLease()
		}
		return failure, nil
	case <-w.frozen:
	}
	time.Sleep(pastRenewDeadline)
	c.ExpireLease()
	_, secondEnded := start()
	failure = <-secondEnded
	c.Gateway.Reset()
	before := len(c.AWS.Writes())
	c.Must(first.Thaw())
	<-firstEnded
	if late := len(c.Changes()) + len(c.AWS.Writes()) - before; late > 0 {
		violation = fmt.Errorf("a run that woke after losing its Lease made %d writes", late)
	}
	return failure, violation
}

// writes shows each of the provider's writes to the history before it lands.
type writes struct {
	*cluster
	run    histories.Run
	frozen chan struct{}

	mu      sync.Mutex
	process *lab.Process
	killed  bool
}

func (w *writes) wasKilled() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.killed
}

// pass sends the write on, unless the provider is killed first. Writes pass one at a time, so each sees those before it.
func (w *writes) pass(disruption histories.Disruption, machine string, send func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.killed {
		return
	}
	switch w.run.BeforeWrite(disruption, machine) {
	case histories.Kill:
		w.killed = true
		w.process.Kill()
		return
	case histories.Interrupt:
		w.process.Interrupt()
	case histories.Freeze:
		w.Must(w.process.Freeze())
		close(w.frozen)
	}
	send()
}

func (w *writes) toKubernetes(reply http.ResponseWriter, r *http.Request, next http.Handler) {
	body, err := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	if err != nil || !labtest.IsWork(lab.RequestOf(r)) {
		next.ServeHTTP(reply, r)
		return
	}
	var disruption histories.Disruption
	var node string
	switch pod, evicts := strings.CutSuffix(r.URL.Path, "/eviction"); {
	case evicts:
		disruption, node = histories.Evict, w.nodeOfPod("shop", path.Base(pod))
	case r.Method == http.MethodDelete && strings.Contains(pod, "/kube-system/pods/"):
		disruption, node = histories.RestartPod, w.nodeOfPod("kube-system", path.Base(pod))
	case bytes.Contains(body, []byte(`"unschedulable":true`)):
		disruption, node = histories.Cordon, path.Base(r.URL.Path)
	}
	if node == "" {
		disruption = ""
	}
	w.pass(disruption, node, func() { next.ServeHTTP(reply, r) })
}

func (c *cluster) nodeOfPod(namespace, name string) string {
	pod, err := c.Kube.CoreV1().Pods(namespace).Get(c.T.Context(), name, metav1.GetOptions{})
	if err != nil {
		return ""
	}
	return pod.Spec.NodeName
}

func (w *writes) toAWS(call *awsproxy.Call, next awsproxy.Handler) awsproxy.Reply {
	if !call.IsWrite() {
		return next(call)
	}
	disruption := map[string]histories.Disruption{
		"DetachInstances": histories.Detach, "TerminateInstances": histories.Terminate, "TerminateInstanceInAutoScalingGroup": histories.Terminate,
	}[call.Action]
	instance := cmp.Or(call.Form.Get("InstanceId"), call.Form.Get("InstanceId.1"), call.Form.Get("InstanceIds.member.1"))
	reply := call.Fail(http.StatusForbidden, "AccessDenied", "the provider was killed")
	w.pass(disruption, instance, func() { reply = next(call) })
	return reply
}
