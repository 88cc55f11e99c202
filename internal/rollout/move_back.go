package rollout

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/balancer"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/evacuate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/forecast"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/placement"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// moveBack takes the workloads that a run has moved off the nodes on which a gate has failed.
type moveBack struct {
	*run
	workloads []drain.Workload
	// isNew holds the nodes that may be at fault, and held those of them that are held, with the drain of each once it has begun.
	isNew sets.Set[string]
	held  map[string]*evacuate.Retreat
	// failing holds the workloads that had a pod which was not Ready there.
	failing []drain.Workload
	// exonerated means that one of them does no better elsewhere.
	exonerated bool
	mu         wait.Mutex
	// staying names the pods that are left, by node.
	staying map[string]wait.Problems
}

// moveWorkloadsBack is for a run whose old nodes are in service again. It returns sentences on what it has held and left.
func (r *run) moveWorkloadsBack(ctx context.Context) (sentences []string) {
	if err := r.poll(ctx); err != nil {
		return []string{"Pods could not be moved back: " + wait.Explain(err)[0].Cause + "."}
	}
	m := &moveBack{run: r, isNew: r.newPass(ctx).NewNodes(), held: map[string]*evacuate.Retreat{}, staying: map[string]wait.Problems{}}
	for _, n := range r.renewals.Where(func(n *step.Renewal) bool { return n.Phase == step.Stopped }) {
		for _, workload := range n.Workloads {
			m.workloads = withWorkload(m.workloads, workload)
		}
	}
	if r.failedAsAWhole {
		m.workloads = r.newPass(ctx).MovedWorkloads()
	}
	left, err := m.move(ctx)
	for _, retreat := range m.held {
		if retreat != nil {
			r.keptOnSurges = slices.AppendSeq(r.keptOnSurges, maps.Values(retreat.Kept))
		}
	}
	if err != nil {
		sentences = append(sentences, "Not all pods could be moved back: "+wait.Explain(err)[0].Cause+".")
	}
	if len(left) > 0 {
		sentences = append(sentences, "Not back yet: "+left[0].Headline()+".")
	} else if err == nil && !m.exonerated {
		r.atFault = r.atFault.Union(sets.KeySet(m.held))
	}
	if len(left) == 0 && err == nil && r.failedAsAWhole {
		sentences = append(sentences, "The workloads were moved back.")
	}
	sentences = append(sentences, m.notMadeAgain(ctx)...)
	var stay []string
	for _, node := range slices.Sorted(maps.Keys(m.staying)) {
		for _, problem := range m.staying[node] {
			stay = append(stay, problem.Headline())
		}
	}
	if len(stay) > 0 {
		sentences = append(sentences, wait.Lines(stay)+".")
	}
	return sentences
}

// notMadeAgain names the workloads that have lost a pod for good, which the failure may not be about. It passes over one that cannot be read.
func (m *moveBack) notMadeAgain(ctx context.Context) (sentences []string) {
	causes := wait.Explain(m.failure.Err)
	for _, workload := range m.workloads {
		if namesWorkload(causes, workload) {
			continue
		}
		status, err := m.cluster.WorkloadStatus(ctx, workload)
		if want := min(workload.Ready, status.Desired); err == nil && len(status.Pods)+len(status.Released) < want {
			sentences = append(sentences, fmt.Sprintf("%s has only %d of its %d pods.", workload, len(status.Pods), want))
		}
	}
	return sentences
}

func (m *moveBack) move(ctx context.Context) (wait.Problems, error) {
	for _, name := range m.failedNodes() {
		if err := m.hold(ctx, name); err != nil {
			return nil, err
		}
	}
	if err := m.findFailing(ctx); err != nil {
		return nil, err
	}
	if _, err := m.followFailing(ctx); err != nil || len(m.held) == 0 || len(m.workloads) == 0 {
		return nil, err
	}
	left, err := wait.AWhile(ctx, m.GateTimeout, m.pass)
	for _, workload := range m.failing {
		if namesWorkload(left, workload) {
			m.exonerate(workload)
		}
	}
	return left, cmp.Or(err, wait.Retry(ctx, m.writeRecords))
}

// findFailing adds the moved workloads that fail on any new node, since the gate that stopped the run saw only the first fault.
func (m *moveBack) findFailing(ctx context.Context) error {
	moved, now := m.newPass(ctx).MovedWorkloads(), time.Now()
	return m.cluster.FollowPods(ctx, func(pod *corev1.Pod) {
		if !m.isNew.Has(pod.Spec.NodeName) || !kube.PodFailing(pod, now) || m.Health.Ignore.HasPod(pod) {
			return
		}
		if i := slices.IndexFunc(moved, func(workload drain.Workload) bool { return workload.Owns(pod) }); i >= 0 {
			m.failing = withWorkload(m.failing, moved[i])
			m.workloads = withWorkload(m.workloads, moved[i])
		}
		if workload := drain.WorkloadOf(pod); workload.Kind == drain.Job && namesWorkload(m.failedOn, workload) { // no record has a Job
			m.workloads = withWorkload(m.workloads, workload)
		}
	})
}

// failedNodes names the new nodes that a failure points to. A record's own counts too, unless its workloads fail elsewhere.
func (m *moveBack) failedNodes() (failed []string) {
	if m.failedAsAWhole && m.NewGroup != nil {
		return sets.List(m.isNew)
	}
	for _, problem := range m.failedOn {
		if m.isNew.Has(problem.Source.Node) {
			failed = append(failed, problem.Source.Node)
		}
	}
	for _, n := range m.renewals.Where(func(n *step.Renewal) bool { return n.Phase == step.Stopped && n.Failure.Gate != "" }) {
		elsewhere := n.Failure.Gate == gate.WorkloadsRecovered || n.Failure.Gate == step.RenewedNodesWork
		if node := n.NewNode(); node != nil && (!elsewhere || n.CanGoBack()) {
			failed = append(failed, node.Name)
		}
	}
	return failed
}

// hold leaves the last node that takes pods as it is, and one that is cordoned for having been changed in place.
func (m *moveBack) hold(ctx context.Context, name string) error {
	_, done := m.held[name]
	i := slices.IndexFunc(m.nodes, func(node *corev1.Node) bool { return node.Name == name })
	unheld := slices.DeleteFunc(slices.Clone(m.nodes), func(node *corev1.Node) bool {
		_, held := m.held[node.Name]
		return held
	})
	if done || i < 0 || !step.AnotherTakesPods(unheld, name) || slices.Contains(step.Marker.On(m.nodes[i]), drain.Cordon) {
		return nil
	}
	change, err := m.cluster.Holding(ctx, m.nodes[i], nil)
	if err != nil {
		return err
	}
	m.held[name] = nil
	return m.cluster.EditNode(ctx, kube.RefTo(m.nodes[i]), func(node *corev1.Node) {
		change(node)
		step.Marker.Adding(drain.Repels)(node)
	})
}

func (m *moveBack) pass(ctx context.Context) (waiting wait.Problems, _ error) {
	if err := m.poll(ctx); err != nil {
		return nil, err
	}
	recovering, err := m.followFailing(ctx)
	if err != nil {
		return nil, err
	}
	for _, node := range m.nodes {
		if _, held := m.held[node.Name]; !held {
			continue
		}
		problems, err := m.empty(ctx, node)
		if err != nil {
			return nil, err
		}
		stays := func(problem wait.Problem) bool { return problem.Code == drain.Stays }
		waiting = append(waiting, slices.DeleteFunc(slices.Clone(problems), stays)...)
		m.staying[node.Name] = slices.DeleteFunc(problems, func(problem wait.Problem) bool { return !stays(problem) })
	}
	waiting = append(recovering, waiting...)
	m.say(ctx, Event{Doing: "Moving workloads back from " + wait.Names(slices.Sorted(maps.Keys(m.held))), Waiting: waiting, EventReason: "MovingBack"})
	return waiting, nil
}

func (m *moveBack) empty(ctx context.Context, node *corev1.Node) (wait.Problems, error) {
	if m.held[node.Name] == nil {
		retreat, err := m.cluster.StartMovingBack(ctx, kube.RefTo(node), m.optionsFor(node))
		if err != nil {
			return nil, err
		}
		m.held[node.Name] = retreat
	}
	return m.held[node.Name].MoveBack(ctx, node, m.workloads, func(ctx context.Context, workload drain.Workload, pod *corev1.Pod) error {
		return m.noteFailing(ctx, node, workload, pod)
	})
}

func (m *moveBack) optionsFor(node *corev1.Node) evacuate.Options {
	options := evacuate.Options{Balancers: m.cluster.Balancers, Instance: balancer.InstanceOf(node)}
	options.Request = forecast.Request{Turns: [][]forecast.Node{{{Node: node}}}, Drain: m.Drain, Marker: step.Marker, Only: m.workloads}
	options.Drain.Targets = m.cluster.Balancers
	options.Drain.Stays = m.isKeptOnSurge
	for _, other := range m.nodes {
		if other.UID != node.UID && drain.IsHeld(other) {
			options.InFlight = append(options.InFlight, forecast.Node{Node: other, Fate: placement.Held})
		}
	}
	// A new node is in the load balancers of the one that it has replaced. A guard's replaces none in particular.
	for _, n := range slices.Concat(m.passed, m.renewals) {
		options.Balancers = m.cluster.Balancers.Through(n.By.Balancers(n.Record))
		if n.Replacement.UID == node.UID {
			options.Terminates = losesSurge(n)
			break
		}
	}
	return options
}

// noteFailing runs before a pod is evicted. One that is Ready may be so only between its failures. Where no old node is left to try
// again with, a record must remember them.
func (m *moveBack) noteFailing(ctx context.Context, node *corev1.Node, workload drain.Workload, pod *corev1.Pod) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !kube.PodReady(pod) {
		m.failing = withWorkload(m.failing, workload)
	}
	cause := m.failureOf(workload, pod)
	for _, n := range m.renewals {
		own := n.NewNode() != nil && n.NewNode().UID == node.UID && !n.CanGoBack()
		known := slices.ContainsFunc(n.Displaced, func(d gate.Displaced) bool { return d.Workload.Is(workload) })
		// Any other fault of the node stays to be seen.
		looksWell := kube.NodeReady(node) && n.NodeVerdict.Passed() && n.Failure.Code != health.DaemonSetFails
		if own && cause != "" && looksWell && !known && n.Failure.Gate != "" {
			n.Displaced = append(slices.Clip(n.Displaced), gate.Displaced{Workload: workload, Revision: kube.Revision(pod), Node: node.UID, Cause: cause})
		}
	}
	return m.writeRecords(ctx)
}

// failureOf is empty for a pod that works, or is merely starting.
func (m *moveBack) failureOf(workload drain.Workload, pod *corev1.Pod) string {
	i := slices.IndexFunc(m.failedOn, func(problem wait.Problem) bool {
		return problem.Source == kube.SourceOf(pod) || problem.Object == workload.String() && problem.Source.Node == pod.Spec.NodeName
	})
	switch {
	case kube.PodFailing(pod, time.Now()), i >= 0 && m.failedOn[i].Source == kube.SourceOf(pod) && !kube.PodReady(pod):
		return kube.WhyNotReady(pod)
	case i >= 0:
		return m.failedOn[i].Headline()
	}
	return ""
}

// followFailing waits for the evicted pods' successors, and holds a further new node on which one of them fails. It
// gives up on a workload that crashes on an old node too, since no node is then shown to be the cause.
func (m *moveBack) followFailing(ctx context.Context) (waiting wait.Problems, _ error) {
	for _, workload := range slices.Clone(m.failing) {
		status, err := m.cluster.WorkloadStatus(ctx, workload)
		if err != nil {
			return nil, err
		}
		if status.Ready() >= min(workload.Ready, status.Desired) {
			continue
		}
		onItsWay := len(status.Pods) < status.Desired
		for _, pod := range status.Unready() {
			switch _, held := m.held[pod.Spec.NodeName]; {
			case held:
			case m.isNew.Has(pod.Spec.NodeName):
				onItsWay = true
				err = cmp.Or(err, m.holdIfSuspect(ctx, pod))
			case kube.PodCrashing(pod):
				m.exonerate(workload)
			default:
				onItsWay = true
			}
		}
		if err != nil {
			return nil, err
		}
		if trouble, _ := status.Trouble("", time.Now()); onItsWay {
			waiting = append(waiting, wait.Problem{Code: "workload_not_recovered", Object: workload.String(), Cause: "has not recovered" + trouble})
		}
	}
	return waiting, nil
}

// holdIfSuspect gives a pod time to start on a new node that runs other workloads.
func (m *moveBack) holdIfSuspect(ctx context.Context, pod *corev1.Pod) error {
	others, err := m.cluster.PodsOn(ctx, pod.Spec.NodeName)
	if err != nil || slices.ContainsFunc(others, m.isWorking) && !kube.PodFailingAfter(m.GateTimeout/4, pod, time.Now()) {
		return err
	}
	return m.hold(ctx, pod.Spec.NodeName)
}

// exonerate is for a workload that does no better elsewhere. Its own gate then keeps the record failed, until it is fixed.
func (m *moveBack) exonerate(workload drain.Workload) {
	m.exonerated = true
	for _, n := range m.renewals {
		n.Displaced = slices.DeleteFunc(slices.Clone(n.Displaced), func(d gate.Displaced) bool { return d.Workload.Is(workload) })
	}
}

// withWorkload adds one that is not among them yet. It writes to no shared array, since records are copied for each pass.
func withWorkload(workloads []drain.Workload, workload drain.Workload) []drain.Workload {
	if slices.ContainsFunc(workloads, workload.Is) {
		return workloads
	}
	return append(slices.Clip(workloads), workload)
}

func namesWorkload(problems wait.Problems, workload drain.Workload) bool {
	return slices.ContainsFunc(problems, func(problem wait.Problem) bool { return problem.Object == workload.String() })
}
