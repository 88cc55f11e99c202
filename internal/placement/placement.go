// Package placement says where the pods of a drain can go. It is pure: nodes, pods and volumes in, a verdict for each
// pod out. It follows the filters of kube-scheduler, and its scores only roughly, so it tells whether a pod fits and not where.
package placement

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Fate is what becomes of a node that takes no more pods.
type Fate int

// The fates.
const (
	// Removed means that the node stays cordoned until its pods run elsewhere, and that no node is expected for it.
	Removed Fate = iota
	// Surged is Removed with a replacement that joins before the drain.
	Surged
	// Replaced means that the replacement joins once the node is drained and gone.
	Replaced
	// Returns means that the node itself serves again after the drain.
	Returns
	// Held means that its drain has not begun, so its pods stay for now.
	Held
)

// Departure is a node that takes no more pods.
type Departure struct {
	Node string
	Fate Fate
	// TemplateLabels are the label keys that a replacement can be expected to have. Nil means all of the node's.
	TemplateLabels sets.Set[string]
	// Zone, unless it is empty, is where the replacement may join, in place of the node's own.
	Zone string
}

// Drain is the emptying of some nodes at the same time.
type Drain struct {
	Departures []Departure
	// Pods are those that leave and are created again. Each gets a verdict.
	Pods []*Pod
	// Lingering pods keep running on their nodes while Pods are placed. All other pods but daemon pods are gone by then.
	Lingering sets.Set[*Pod]
	// WithoutHostname names the cordoned nodes whose hostname label is removed, so that they are no topology domains.
	WithoutHostname sets.Set[string]
	// FreshClaims are deleted and created again, so their volumes bind no pod to a node.
	FreshClaims sets.Set[types.NamespacedName]
	// Autoscaler means that something adds nodes for pods that lack room, though none like those in Fixed.
	Autoscaler bool
	Fixed      sets.Set[string]
}

// Outcome is what becomes of an evicted pod.
type Outcome string

// The outcomes.
const (
	// Moves means that it fits on a node that stays, or on a surge.
	Moves Outcome = "moves"
	// Waits means that it fits only once its node is back or replaced, or an autoscaler has added one.
	Waits Outcome = "waits"
	// Stranded means that it fits nowhere afterwards.
	Stranded Outcome = "stranded"
	// Unknown means that the scheduler's filters do not decide it.
	Unknown Outcome = "unknown"
)

// Verdict is about one pod.
type Verdict struct {
	Pod     *Pod
	Outcome Outcome
	// Reason is a clause that says why it does not simply move.
	Reason string
	// Fits means that a node was found for it during the drain. For Unknown, that is by the filters alone.
	Fits bool
	// MayWait marks an Unknown pod that some or all orders of scheduling leave Pending during the drain.
	MayWait bool
	// Contested means that it would fit alone, but that not all such pods do. Which are left over is the scheduler's choice.
	Contested bool
}

// Judge returns a verdict for each of the drain's pods, in their order.
func (c *Cluster) Judge(drain Drain) []Verdict {
	start := c.during(drain)
	end := start.fork()
	end.bringBack()
	blocksNothing := func(pod *Pod) bool { return pod.Priority < 0 || c.beyondFilters(pod) != "" }
	getsNewNode := func(pod *Pod) bool { return drain.Autoscaler && end.fitsOnNewNode(pod) }
	during := newStage(start, blocksNothing)
	afterwards := newStage(end, func(pod *Pod) bool { return blocksNothing(pod) || getsNewNode(pod) })
	search(during, afterwards)
	now, later := during.findings(), afterwards.findings()

	verdicts := make([]Verdict, len(drain.Pods))
	for i, pod := range drain.Pods {
		if later[pod] != always && getsNewNode(pod) {
			later[pod] = always
		}
		verdict := Verdict{Pod: pod, Outcome: Unknown, Reason: c.beyondFilters(pod), Fits: !now[pod].leftOver() && !during.preempting.Has(pod)}
		switch {
		case verdict.Reason != "":
		case later[pod].leftOver():
			verdict.Outcome, verdict.Contested, verdict.Reason = Stranded, later[pod] == contested, end.explain(pod)
		case later[pod] == inSomeOrders:
			verdict.MayWait = true
			verdict.Reason = "there is so little room that, in some orders in which the scheduler may take the pods, it finds no node at all"
		case now[pod] == inSomeOrders:
			verdict.MayWait = true
			verdict.Reason = "there is so little room that it depends on the order in which the scheduler takes the pods"
		case during.preempting.Has(pod):
			verdict.Reason = "it fits only by preempting pods of lower priority"
		case now[pod] == always:
			verdict.Outcome = Moves
		case afterwards.preempting.Has(pod):
			verdict.MayWait = true
			verdict.Reason = "it fits only by preempting pods of lower priority, once its node is back or replaced"
		default:
			verdict.Outcome, verdict.Contested, verdict.Reason = Waits, now[pod] == contested, start.explain(pod)
		}
		verdicts[i] = verdict
	}
	return verdicts
}

func (c *Cluster) beyondFilters(pod *Pod) string {
	if c.namespaces == nil && pod.SelectsNamespaces() {
		return "its affinity selects namespaces by label, which could not be read"
	}
	return pod.beyondFilters
}

func (c *Cluster) during(drain Drain) *world {
	w := c.newWorld(drain)
	for name := range drain.WithoutHostname {
		if host := w.host(name); host != nil {
			w.set(host.with(func(node *corev1.Node) { delete(node.Labels, corev1.LabelHostname) }))
		}
	}
	for _, departure := range drain.Departures {
		w.depart(departure)
	}
	return w
}
