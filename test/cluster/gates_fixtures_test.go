//go:build slow

package cluster_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/check"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

type gateCluster struct {
	*labtest.Cluster
	// old names the nodes that it began with.
	old []string
}

// fleet has a workload and an agent on Containerd nodes, whose group now launches Containerd2.
func fleet(t *testing.T, size int32, tags map[string]string) *gateCluster {
	c := &gateCluster{Cluster: labtest.NewWithAWS(t)}
	c.Must(c.CreateGroup(t.Context(), lab.Group{Name: lab.Workers, Size: size, Image: lab.Containerd, Tags: tags}))
	c.Settled(int(size))
	c.Install(lab.Agent, lab.Workload("web", 3, 2))
	c.Settled(int(size))
	c.Must(c.SetImage(t.Context(), lab.Workers, lab.Containerd2))
	c.old = c.NodeNames()
	return c
}

func gatedRoll(checks ...check.Check) labtest.Roll {
	o := labtest.RollBy("auto_scaling", selection.TemplateDrift{})
	for _, each := range checks {
		o.Gates = append(o.Gates, gate.UserCheck(each))
	}
	return o
}

var alarm = check.Check{Name: "errors", Alarm: "checkout-5xx"}

func barePod(timeout time.Duration) check.Pod {
	return check.Pod{Image: "busybox", Namespace: "kube-system", Timeout: timeout}
}

func job(command ...string) check.Check {
	return check.Check{Name: "smoke", Job: &check.Job{Pod: barePod(labtest.Patience), Command: command}}
}

func query(url, text string) check.Check {
	return check.Check{Name: "latency", Prometheus: &check.Prometheus{URL: url, Query: text}}
}

func isNew(machine lab.Machine) bool { return machine.Image.ID == lab.Containerd2.ID }

// playChecks has "true" pass, "sleep" go on, and any other command fail on the new image, from which no pod connects.
func (c *gateCluster) playChecks() {
	c.Nodes.Behave(lab.PlayChecks(func(command []string, on lab.Machine) int32 {
		switch {
		case command[0] == "sleep":
			return -1
		case command[0] == "true" || !isNew(on):
			return 0
		}
		return 7
	}, func(from lab.Machine) bool { return !isNew(from) }))
}

// runWith calls act once, before the step that a line of progress with this text announces.
func (c *gateCluster) runWith(o labtest.Roll, text string, act func()) error {
	engine, once := c.Engine(o), sync.OnceFunc(act)
	engine.Progress = func(event rollout.Event) {
		c.T.Log(event)
		if strings.Contains(event.String(), text) {
			once()
		}
	}
	return c.RunEngine(c.T.Context(), engine, rollout.AnyNode)
}

func (c *gateCluster) launched() int {
	launched, _ := c.Instances()
	return launched
}

func (c *gateCluster) requireStoppedAtTheCanary() {
	c.T.Helper()
	require.Equal(c.T, len(c.old)+1, c.launched())
	require.Subset(c.T, c.NodeNames(), c.old)
	c.RequireOneHeld()
	c.requireNoChecksLeft()
}

func (c *gateCluster) requireNoChecksLeft() {
	c.T.Helper()
	jobs, err := c.Kube.BatchV1().Jobs("").List(c.T.Context(), metav1.ListOptions{})
	c.Must(err)
	require.Empty(c.T, jobs.Items)
	c.Eventually("the pods of checks are gone", func() bool {
		pods, err := c.Kube.Pods(c.T.Context(), "", metav1.ListOptions{LabelSelector: lab.CheckPods})
		return err == nil && len(pods) == 0
	})
}

func (c *gateCluster) requireAllOn(image lab.Image, size int) {
	c.T.Helper()
	require.Equal(c.T, map[string]int{image.Runtime: size}, c.Runtimes())
	require.Empty(c.T, c.PlanRoll(gatedRoll()).Pending())
	c.RequireUnmarked()
}

func (c *gateCluster) setDead(node string, dead bool) {
	c.Must(c.Nodes.Change(context.WithoutCancel(c.T.Context()), node, func(m *lab.Machine) { m.Dead = dead }))
}

func (c *gateCluster) prometheus(password string) *lab.Prometheus {
	prometheus, err := lab.StartPrometheus(c.T.Context(), c.T.TempDir(), "", password)
	c.Must(err)
	c.T.Cleanup(prometheus.Stop)
	return prometheus
}

func tainting(key string) func(*corev1.Node) {
	return func(node *corev1.Node) {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
	}
}
