package simulated

import (
	"context"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/method/karpenter"
	"github.com/kubecycle/terraform-provider-kubecycle/test/fakeapi"
	"github.com/kubecycle/terraform-provider-kubecycle/test/histories"
)

// tick is how often the controllers and AWS act. It is odd, so that no timer of the provider fires at the same moment.
const tick = 100*time.Millisecond + time.Nanosecond

// world is a cluster and its Auto Scaling groups in memory. Everything in it takes time, on synctest's clock.
type world struct {
	// mu is held by whatever acts while a run is under way.
	mu    sync.Mutex
	store *fakeapi.Store
	shape
	// draws counts the random choices by what they were about.
	draws map[string]int

	groups   []*group
	machines []*machine
	daemons  map[string]histories.DaemonImage
	// pods holds those of the workload by name, and commandPods those of the method in_place.
	pods        map[string]*pod
	podsMade    int
	commandPods map[string]*corev1.Pod
	// workloadBroken dooms each pod that is made while it is set.
	workloadBroken, spoiled bool

	reached tally
	// trace has a line for each run.
	trace []string
}

// shape is what a seed decides about its cluster.
type shape struct {
	seed    uint64
	methods []string
	workers int
	// room is how many of the workload's pods fit on a node.
	room    int
	spreads bool
	// keepsReady is the minAvailable of its budget.
	keepsReady int
}

type group struct {
	// likeFirst holds the versions that a revert has added.
	likeFirst []int
	name      string
	desired   int
	// images holds the launch template's versions, from 1 on.
	images []histories.NodeImage
	// launchAt is when the group will next act on a shortfall.
	launchAt time.Time
}

type machine struct {
	id, zone string
	group    *group
	version  int
	image    histories.NodeImage
	joinAt   time.Time
	joined   bool
	// node is as it is stored.
	node    *corev1.Node
	daemons map[string]daemonPod
	// claim is nil in an Auto Scaling group, and run until a command has started on the host.
	claim *karpenter.NodeClaim
	run   *commandRun

	detached, protected bool
	// down is the operator's doing. BootedAt is when the node joined, or a command last changed its image.
	down     bool
	bootedAt time.Time
	tags     map[string]string
	// goneAt is set from the call that terminates it, and replaceAt once an external agent has seen that it is drained.
	goneAt, replaceAt time.Time
}

func (m *machine) terminating() bool { return !m.goneAt.IsZero() }
func (m *machine) gone() bool        { return m.terminating() && !time.Now().Before(m.goneAt) }

func newWorld(s shape) *world {
	w := &world{
		store: &fakeapi.Store{}, shape: s, draws: map[string]int{}, reached: tally{},
		pods: map[string]*pod{}, commandPods: map[string]*corev1.Pod{}, daemons: map[string]histories.DaemonImage{},
		groups: []*group{{name: histories.Workers, desired: s.workers, images: []histories.NodeImage{histories.OldKubelet}}},
	}
	for _, name := range daemonNames {
		w.SetDaemonImage(name, histories.DaemonImage{})
	}
	w.Settle()
	w.installWorkload()
	w.Settle()
	w.groups = append(w.groups, &group{name: histories.Spare, desired: 1, images: []histories.NodeImage{histories.NewKubelet}})
	w.Settle()
	if w.onKarpenter() {
		w.groups[0].desired, w.groups[1].desired = 0, 0
	}
	return w
}

// draw is a random number below n. It does not depend on the order in which nodes that go side by side ask for theirs.
func (w *world) draw(about string, n int) int {
	w.draws[about]++
	hash := fnv.New64()
	_, _ = fmt.Fprint(hash, about, w.draws[about])
	return rand.New(rand.NewPCG(w.seed, hash.Sum64())).IntN(n)
}

// soon is up to half a second from now.
func (w *world) soon(about string) time.Time {
	return time.Now().Add(time.Duration(w.draw(about, 500)) * time.Millisecond)
}

func (w *world) Settle() {
	for range 8 {
		w.advance()
		time.Sleep(time.Second)
	}
}

// keepAdvancing returns once ctx has ended.
func (w *world) keepAdvancing(ctx context.Context) {
	for ctx.Err() == nil {
		w.mu.Lock()
		w.advance()
		w.mu.Unlock()
		time.Sleep(tick)
	}
}

// advance does what the controllers and AWS would have done by now.
func (w *world) advance() {
	for _, m := range w.machines {
		switch {
		case m.gone():
			w.removeNode(m)
		case !m.joined && m.image != histories.NeverJoins && time.Now().After(m.joinAt):
			w.join(m)
		case m.node != nil && !m.terminating():
			if m.isReady() != (m.node.Status.Conditions[0].Status == corev1.ConditionTrue) {
				w.edit(m, m.report)
			}
			w.replaceIfDrained(m)
		}
	}
	for _, g := range w.groups {
		for len(w.members(g)) < g.desired && !time.Now().Before(g.launchAt) {
			w.launch(g)
		}
	}
	w.runDaemonSets()
	w.runWorkload()
	w.provision()
	w.finishCommands()
}

// replaceIfDrained plays the agent of the method external.
func (w *world) replaceIfDrained(m *machine) {
	switch {
	case !metav1.HasAnnotation(m.node.ObjectMeta, "kubecycle.io/drained"):
		m.replaceAt = time.Time{}
	case m.replaceAt.IsZero():
		m.replaceAt = w.soon("replace " + m.id)
	case time.Now().After(m.replaceAt) && m.detached:
		w.terminate(m, 1)
	case time.Now().After(m.replaceAt):
		w.terminate(m, 0)
	}
}

func (w *world) members(g *group) []*machine {
	return w.where(func(m *machine) bool { return m.group == g && !m.detached && !m.terminating() })
}

func (w *world) where(keep func(*machine) bool) (kept []*machine) {
	for _, m := range w.machines {
		if keep(m) {
			kept = append(kept, m)
		}
	}
	return kept
}

func (w *world) byID(id string) *machine {
	return w.machines[slices.IndexFunc(w.machines, func(m *machine) bool { return m.id == id })]
}

func (w *world) byNode(name string) *machine {
	if i := slices.IndexFunc(w.machines, func(m *machine) bool { return m.node != nil && m.node.Name == name }); i >= 0 {
		return w.machines[i]
	}
	return nil
}

func (w *world) launch(g *group) *machine {
	id := fmt.Sprintf("i-%02d", len(w.machines)+1)
	m := &machine{
		id: id, zone: []string{"a", "b"}[w.draw("zone", 2)], group: g,
		version: len(g.images), image: g.images[len(g.images)-1], joinAt: w.soon("join"), daemons: map[string]daemonPod{},
	}
	w.machines = append(w.machines, m)
	if w.onKarpenter() {
		m.claim = &karpenter.NodeClaim{ObjectMeta: metav1.ObjectMeta{
			Name: "claim-" + m.id, Labels: map[string]string{nodePoolLabel: g.name}, Annotations: g.hash(),
		}}
	}
	return m
}

func (w *world) join(m *machine) {
	name := "node" + m.id[1:]
	size := corev1.ResourceList{corev1.ResourceCPU: *resource.NewQuantity(int64(w.room), resource.DecimalSI), corev1.ResourcePods: resource.MustParse("110")}
	m.joined, m.bootedAt = true, time.Now()
	m.node = &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"group": m.group.name, corev1.LabelHostname: name}},
		Spec:       corev1.NodeSpec{ProviderID: "aws:///" + m.zone + "/" + m.id},
		Status:     corev1.NodeStatus{Capacity: size, Allocatable: size},
	}
	m.report(m.node)
	m.register()
	w.store.Put(m.node)
}

// aMoment is how long a late fault takes to show. Every soak is longer.
const aMoment = 700 * time.Millisecond

func (m *machine) isReady() bool {
	return !m.down && m.image != histories.NeverReady && (m.image != histories.DiesSoon || time.Since(m.bootedAt) < aMoment)
}

// report is the kubelet's part of a node's status.
func (m *machine) report(node *corev1.Node) {
	ready, kubelet := corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionTrue}, "v1.33.1"
	if !m.isReady() {
		ready.Status = corev1.ConditionFalse
	}
	if m.image == histories.OldKubelet {
		kubelet = "v1.32.9"
	}
	node.Status.Conditions, node.Status.NodeInfo.KubeletVersion = []corev1.NodeCondition{ready}, kubelet
}

func (w *world) terminate(m *machine, desiredChange int) {
	m.goneAt, m.group.launchAt = w.soon("terminate "+m.id), w.soon("launch")
	m.group.desired += desiredChange
	if m.claim != nil {
		w.edit(m, func(node *corev1.Node) { node.DeletionTimestamp = new(metav1.Now()) })
	}
	for _, p := range w.podsOn(m) {
		w.removePod(p)
	}
}

func (w *world) removeNode(m *machine) {
	if m.node == nil {
		return
	}
	for _, name := range daemonNames {
		w.removeDaemonPod(m, name)
	}
	w.store.Remove(m.node)
	m.node = nil
}

func (w *world) edit(m *machine, change func(*corev1.Node)) {
	if m != nil && m.node != nil {
		m.node = fakeapi.Edit(w.store, m.node, change)
	}
}
