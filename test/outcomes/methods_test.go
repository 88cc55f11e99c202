//go:build cluster

package outcomes_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/teardown"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// method is a way to take the group blue from one image to the next.
type method string

const (
	surge       method = "surge"
	noSurge     method = "no surge"
	inPlace     method = "in_place"
	restartPods method = "restart_pods"
	external    method = "external"
	guard       method = "guard"
	// karpenter has NodePool "default" in place of blue.
	karpenter method = "karpenter"
)

var (
	methods           = []method{surge, noSurge, inPlace, restartPods, external, guard}
	methodsThatGoBack = []method{surge, restartPods, noSurge, inPlace, external}
)

const blue, green = "blue", "green"

// cluster is one cell of a matrix.
type cluster struct {
	*labtest.Cluster
	method  method
	size    int
	network *lab.Network
	old     []string
	// began tells its Events from those of the test before.
	began time.Time
	// unsettled means that not every workload will be Ready at once.
	unsettled bool
	// reverted means that the target is the old image again.
	reverted atomic.Bool
	// edit changes the arguments of every apply.
	edit func(*labtest.Roll)
	// timeout stands for both gate_timeout and drain.timeout, and soak for the canary's 30 seconds.
	timeout, soak time.Duration

	mu sync.Mutex
	// behave is the test's own pod behaviour, and renewedAt when each machine was first seen with the new image.
	behave    lab.PodBehaviour
	renewedAt map[string]time.Time
	// onProgress hears each line.
	onProgress func(string)
}

func agent(version int) string {
	return fmt.Sprintf(`
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent, namespace: monitoring}
spec:
  selector: {matchLabels: {daemon: agent}}
  updateStrategy: {type: OnDelete}
  template:
    metadata: {labels: {daemon: agent}}
    spec: {containers: [{name: main, image: "example.com/agent:%d"}]}
`, version)
}

// newCluster has a DaemonSet that tolerates no taint and needs an address, which a cordoned node does not get.
func newCluster(t *testing.T, by method, size int) *cluster {
	c := &cluster{
		Cluster: labtest.NewWithAWS(t), method: by, size: size, timeout: labtest.Patience, soak: 2 * time.Second,
		renewedAt: map[string]time.Time{}, onProgress: func(string) {}, edit: func(*labtest.Roll) {},
	}
	c.network = c.Network("prod")
	c.Must(c.CreateEKSCluster(t.Context(), "prod", c.network.Subnet))
	if by == karpenter {
		c.addNodePool()
	} else {
		c.addGroup(blue, lab.Containerd)
	}
	c.Install(agent(1))
	c.Settled(size)
	c.old, c.began = c.NodeNames(), time.Now()
	c.Nodes.RationAddresses()
	c.Nodes.SetPodTimes(300*time.Millisecond, 300*time.Millisecond)
	c.Meanwhile(func(context.Context) error {
		c.Nodes.Behave(c.playPod)
		time.Sleep(150 * time.Millisecond)
		return nil
	})
	return c
}

func (c *cluster) addGroup(name string, image lab.Image) {
	group := c.network.Group(name, int32(c.size))
	group.Image = image
	group.Tags[lab.DetailedTag] = "true"
	c.Must(c.CreateGroup(c.T.Context(), group))
}

// addNodePool has pods that keep consolidation from taking it below its size.
func (c *cluster) addNodePool() {
	c.Must(c.StartKarpenter(c.T.Context(), *karpenterBuild, time.Second))
	anchor := deployment("anchor", c.size, "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: "+
		"[{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: anchor}}}]}}")
	c.Install(nodePool(lab.Containerd), strings.Replace(anchor, "namespace: shop", "namespace: monitoring", 1))
}

func nodePool(image lab.Image) string {
	return lab.KwokPool{Image: image, Requirements: `{key: karpenter.kwok.sh/instance-cpu, operator: Gt, values: ["3"]},`}.Manifest()
}

func isRenewed(machine lab.Machine) bool { return machine.Image.ID == lab.Containerd2.ID }

func (c *cluster) renew(ctx context.Context, node string) error {
	return c.Nodes.Change(ctx, node, func(machine *lab.Machine) { machine.Image = c.target() })
}

func (c *cluster) target() lab.Image {
	if c.reverted.Load() {
		return lab.Containerd
	}
	return lab.Containerd2
}

// playPod lets the command, or the agent's new pod, renew its machine.
func (c *cluster) playPod(pod *corev1.Pod, machine lab.Machine, status *corev1.PodStatus) {
	isCommand := strings.HasPrefix(pod.Labels["kubecycle.io/in-place"], "run-")
	newAgent := map[bool]string{false: "example.com/agent:2", true: "example.com/agent:1"}[c.reverted.Load()]
	if (isCommand || c.method == restartPods && pod.Spec.Containers[0].Image == newAgent) && machine.Image.ID != c.target().ID {
		_ = c.renew(c.T.Context(), machine.Name) // the next look tries again
		lab.FailProbe(status)
		return
	}
	if isCommand {
		status.ContainerStatuses[0].State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Message: "0 boot\n"}}
		return
	}
	c.mu.Lock()
	if _, known := c.renewedAt[machine.Name]; !known && isRenewed(machine) {
		c.renewedAt[machine.Name] = time.Now()
	}
	behave := c.behave
	c.mu.Unlock()
	if behave != nil {
		behave(pod, machine, status)
	}
}

func (c *cluster) setBehaviour(behave lab.PodBehaviour) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.behave = behave
}

// putOutOfDate is the change that the operator then applies.
func (c *cluster) putOutOfDate() {
	switch c.method {
	case surge, noSurge:
		c.Must(c.SetImage(c.T.Context(), blue, lab.Containerd2))
	case restartPods:
		c.Install(agent(2))
		c.Eventually("the controller has seen the image", func() bool { return c.DaemonSets()["agent"].Status.ObservedGeneration == 2 })
	case external:
		c.WhenDrained(c.renew)
	case guard:
		c.addGroup(green, lab.Containerd2)
		c.Eventually("the new group has joined", func() bool { return len(c.AllNodes()) >= 2*c.size })
	case karpenter:
		c.Install(nodePool(lab.Containerd2))
	case inPlace:
	}
}

// revert undoes putOutOfDate.
func (c *cluster) revert() {
	c.reverted.Store(true)
	switch c.method {
	case surge, noSurge:
		c.Must(c.RevertImage(c.T.Context(), blue, lab.Containerd, c.network.Group(blue, 1).SecurityGroups...))
	case restartPods:
		c.Install(agent(1))
		c.Eventually("the controller has seen the image", func() bool { return c.DaemonSets()["agent"].Status.ObservedGeneration == 3 })
	case external:
		c.WhenDrained(c.renew)
	case karpenter:
		c.Install(nodePool(lab.Containerd))
		c.Eventually("Karpenter has seen the revert", func() bool { return c.PlanRoll(c.roll()).Rollback != nil })
	case inPlace, guard:
	}
}

// roll gives no argument but the method, the criterion and the times.
func (c *cluster) roll() labtest.Roll {
	newKubelet, err := cri.ParseConstraint(map[bool]string{false: ">= 1.34", true: "< 1.34"}[c.reverted.Load()])
	c.Must(err)
	roll := labtest.Roll{Spec: rollout.Spec{
		Method: string(c.method), GateTimeout: c.timeout, Drain: drain.Options{Timeout: 2 * c.timeout}, CanarySoak: c.soak,
		Selectors: selection.Selectors{Criteria: selection.Criteria{selection.KubeletVersion{Want: newKubelet}}, Selector: labels.Set{lab.GroupLabel: blue}},
	}}
	switch c.method {
	case surge, noSurge:
		roll.Method, roll.Criteria = "auto_scaling", selection.Criteria{selection.TemplateDrift{}}
	case restartPods:
		roll.Criteria = selection.Criteria{selection.StalePods{DaemonSets: []types.NamespacedName{{Namespace: "monitoring", Name: "agent"}}}}
	case inPlace:
		roll.Command = &rollout.Command{Image: "example.com/patch:1", Words: []string{"/patch", c.target().ID}}
	case karpenter:
		roll.Criteria, roll.Selector = selection.Criteria{selection.NodeClaimDrift{}}, nil
	case external, guard:
	}
	if c.method == noSurge {
		roll = roll.WithoutSurge()
	}
	c.edit(&roll)
	return roll
}

func (c *cluster) apply() error {
	progress := func(line string) {
		c.T.Log(line)
		c.onProgress(line)
	}
	if c.method != guard {
		engine := c.Engine(c.roll())
		engine.Progress = func(event rollout.Event) { progress(event.String()) }
		if c.method == karpenter { // only an apply waits for Karpenter to see a change
			_, err := engine.Apply(c.T.Context(), c.Client, c.Client.Locker(progress), rollout.AnyNode)
			return err
		}
		return c.RunEngine(c.T.Context(), engine, rollout.AnyNode)
	}
	group := &teardown.Group{
		Target: teardown.Target{
			Name: "prod", VPC: c.network.VPC, Cloud: c.Cloud, Kube: c.Client, Guard: "guard", ControllerTimeout: labtest.Patience,
			Progress: progress, WithLease: c.Client.Locker(progress),
		},
		Drain: drain.Options{Timeout: c.timeout}, MaxUnavailable: 1, RequireCapacity: true, CanarySoak: c.soak,
	}
	_, err := group.Leave(c.T.Context(), teardown.GroupName{Name: green}, teardown.GroupName{Name: blue})
	return err
}
