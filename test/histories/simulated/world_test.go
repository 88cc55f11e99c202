package simulated

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/method/karpenter"
	"github.com/kubecycle/terraform-provider-kubecycle/test/histories"
)

// world is a cluster and its Auto Scaling groups in memory. Everything in it takes time, on synctest's clock.
type world struct {
	random  *rand.Rand
	methods []string
	// commandPods holds those of the method in_place by name.
	commandPods map[string]*corev1.Pod
	groups      []*group
	machines    []*machine
	launches    int
	daemons     map[string]histories.DaemonImage
	pods        []*pod
	// workloadBroken dooms each pod that is made while it is set.
	workloadBroken bool
	records        map[string]json.RawMessage
}

type group struct {
	name    string
	desired int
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
	// node is never changed, only replaced, so a reader keeps what it saw.
	node    *corev1.Node
	joined  bool
	daemons map[string]daemonPod

	// claim is nil in an Auto Scaling group, and run until a command has started on the host.
	claim *karpenter.NodeClaim
	run   *commandRun

	detached, protected bool
	tags                map[string]string
	// goneAt is set from the call that terminates it, and replaceAt once an external agent has been told of its drain.
	goneAt, replaceAt time.Time
}

type daemonPod struct {
	image   histories.DaemonImage
	readyAt time.Time
}

type pod struct {
	on      *machine
	readyAt time.Time
	doomed  bool
	// stuck pods cannot be evicted, and released ones are out of their ReplicaSet.
	stuck, released bool
}

func (m *machine) terminating() bool { return !m.goneAt.IsZero() }
func (m *machine) gone() bool        { return m.terminating() && !time.Now().Before(m.goneAt) }

func (p *pod) ready() bool { return p.on != nil && !p.doomed && !time.Now().Before(p.readyAt) }

func newWorld(seed uint64, workers int, methods []string) *world {
	w := &world{
		random: rand.New(rand.NewPCG(seed, 1)), records: map[string]json.RawMessage{}, methods: methods, commandPods: map[string]*corev1.Pod{},
		daemons: map[string]histories.DaemonImage{histories.CNI: {}, histories.Agent: {}},
		groups:  []*group{{name: histories.Workers, desired: workers, images: []histories.NodeImage{histories.OldKubelet}}},
	}
	w.Settle()
	for range histories.Replicas {
		w.pods = append(w.pods, &pod{})
	}
	w.Settle()
	w.groups = append(w.groups, &group{name: histories.Spare, desired: 1, images: []histories.NodeImage{histories.NewKubelet}})
	w.Settle()
	if w.onKarpenter() {
		w.groups[0].desired, w.groups[1].desired = 0, 0
	}
	return w
}

// soon is up to a second from now.
func (w *world) soon() time.Time {
	return time.Now().Add(time.Duration(w.random.IntN(1000)) * time.Millisecond)
}

func (w *world) Settle() {
	for range 8 {
		w.advance()
		time.Sleep(time.Second)
	}
}

// advance does what the controllers and AWS would have done by now.
func (w *world) advance() {
	now := time.Now()
	for _, m := range w.machines {
		switch {
		case m.gone():
			m.node = nil
		case !m.joined && m.image != histories.NeverJoins && now.After(m.joinAt):
			w.join(m)
		case !m.replaceAt.IsZero() && now.After(m.replaceAt) && !m.terminating():
			if m.replaceAt = (time.Time{}); m.node.Spec.Unschedulable {
				w.terminate(m, map[bool]int{true: 1}[m.detached])
			}
		}
	}
	for _, g := range w.groups {
		for len(w.members(g)) < g.desired && !now.Before(g.launchAt) {
			w.launch(g)
		}
	}
	for _, p := range w.pods {
		if p.on == nil {
			p.on, p.readyAt = w.schedule(), w.soon()
		}
	}
	w.provision()
	w.finishCommands()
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
	w.launches++
	m := &machine{
		id: fmt.Sprintf("i-%02d", w.launches), zone: []string{"a", "b"}[w.random.IntN(2)], group: g,
		version: len(g.images), image: g.images[len(g.images)-1], joinAt: w.soon(), daemons: map[string]daemonPod{},
	}
	if w.machines = append(w.machines, m); w.onKarpenter() {
		m.claim = &karpenter.NodeClaim{ObjectMeta: metav1.ObjectMeta{
			Name: "claim-" + m.id, Labels: map[string]string{nodePoolLabel: g.name}, Annotations: g.hash(),
		}}
	}
	return m
}

func (w *world) join(m *machine) {
	name := "node" + m.id[1:]
	m.joined, m.node = true, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, UID: types.UID("uid-" + name), CreationTimestamp: metav1.Now().Rfc3339Copy(),
			Labels: map[string]string{"group": m.group.name, corev1.LabelHostname: name},
		},
		Spec:   corev1.NodeSpec{ProviderID: "aws:///" + m.zone + "/" + m.id},
		Status: statusOf(m.image),
	}
	m.register()
	w.restartDaemon(m, histories.CNI)
	w.restartDaemon(m, histories.Agent)
}

func statusOf(image histories.NodeImage) corev1.NodeStatus {
	ready, kubelet := corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionTrue}, "v1.33.1"
	if image == histories.NeverReady {
		ready.Status = corev1.ConditionFalse
	}
	if image == histories.OldKubelet {
		kubelet = "v1.32.9"
	}
	return corev1.NodeStatus{Conditions: []corev1.NodeCondition{ready}, NodeInfo: corev1.NodeSystemInfo{KubeletVersion: kubelet}}
}

func (w *world) restartDaemon(m *machine, name string) {
	m.daemons[name] = daemonPod{w.daemons[name], w.soon()}
}

func (w *world) podsOn(m *machine) (count int) {
	for _, p := range w.pods {
		if p.on == m {
			count++
		}
	}
	return count
}

// schedule picks the emptiest node that takes pods, and one with PreferNoSchedule only if it must.
func (w *world) schedule() (best *machine) {
	least := 0
	for _, m := range w.machines {
		if m.node == nil || m.terminating() || m.image == histories.NeverReady || m.node.Spec.Unschedulable {
			continue
		}
		cost := w.podsOn(m) + 100*len(m.node.Spec.Taints)
		refuses := slices.ContainsFunc(m.node.Spec.Taints, func(t corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule })
		if !refuses && (best == nil || cost < least) {
			best, least = m, cost
		}
	}
	return best
}

func (w *world) recreate(p *pod) { *p = pod{doomed: w.workloadBroken} }

func (w *world) terminate(m *machine, desiredChange int) {
	m.goneAt, m.group.launchAt = w.soon(), w.soon()
	if m.group.desired += desiredChange; m.claim != nil {
		w.edit(m, func(node *corev1.Node) { node.DeletionTimestamp = new(metav1.Now()) })
	}
	for _, p := range w.pods {
		if p.on == m {
			w.recreate(p)
		}
	}
}

func (w *world) edit(m *machine, change func(*corev1.Node)) {
	if m != nil && m.node != nil {
		m.node = m.node.DeepCopy()
		change(m.node)
	}
}

func (w *world) ready() (count int) {
	for _, p := range w.pods {
		if p.ready() {
			count++
		}
	}
	return count
}
