package rollout

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Event is sent when a node's step changes, or what that waits for.
type Event struct {
	// Node is empty for an event about the whole run.
	Node record.Ref
	// Number is the node's place among the Total of this run, and zero for one that the run has not begun on.
	Number, Total int
	// Inherited means that an earlier run has left the node.
	Inherited bool
	// Step is empty before a node's first, and after its last.
	Step step.Name
	// Doing says in words what the node is at, and Waiting what holds that up.
	Doing   string
	Waiting wait.Problems
	// EventReason is the reason of the Kubernetes Event. Where it is empty, none is written.
	EventReason string
}

// The reasons that no step gives.
const (
	Renewing = "Renewing"
	Renewed  = "Renewed"
)

func (e Event) String() string {
	text := e.Doing
	if len(e.Waiting) > 0 {
		text += ": " + e.Waiting[0].Headline()
	}
	switch {
	case e.Node == record.Ref{}:
		return text
	case e.Number == 0 && e.Inherited:
		return fmt.Sprintf("%s, which an earlier run left: %s", e.Node, text)
	case e.Number == 0:
		return fmt.Sprintf("%s: %s", e.Node, text)
	}
	return fmt.Sprintf("node %d of %d (%s): %s", e.Number, e.Total, e.Node, text)
}

// tell queues an event until the record that it describes is stored.
func (r *run) tell(n *step.Renewal, event Event) {
	event.Node, event.Number, event.Total = n.Ref, r.of(n).number, r.total
	event.Inherited = n.Queued.Node == nil || n.Origin != step.FromQueue
	r.events = append(r.events, event)
	r.of(n).step = cmp.Or(event.Step, r.of(n).step)
}

// say is for what the whole run is at, outside its passes. It does not repeat itself.
func (r *run) say(ctx context.Context, event Event) {
	r.publish(event)
	if text := event.String(); text != r.said {
		r.said = text
		r.Progress(event)
		r.cluster.Event(ctx, subjectOf(nil), corev1.EventTypeNormal, cmp.Or(event.EventReason, "Waiting"), text)
	}
}

// tellIfChanged is for a step that is not done.
func (r *run) tellIfChanged(n *step.Renewal, outcome step.Outcome) {
	first, told := outcome.Problems[0], &r.of(n).told
	now := toldWait{outcome.Step.Name, first.Code, first.Object}
	if now == *told {
		return
	}
	*told = now
	event := Event{Step: outcome.Step.Name, Doing: "waiting", Waiting: outcome.Problems, EventReason: "Waiting"}
	switch first.Code {
	case gate.Soaking:
		event.Doing, event.EventReason = "soaking", "Soaking"
	case step.StartupTaint:
		event.EventReason = "AwaitingTaint"
	}
	r.tell(n, event)
}

// toldWait is the part of a wait whose change is worth an event.
type toldWait struct {
	step   step.Name
	code   wait.Code
	object string
}

// announce sends the queued events, as progress and to Kubernetes.
func (r *run) announce(ctx context.Context) {
	events := slices.DeleteFunc(r.events, func(event Event) bool { // such a node is back in service already
		return event.EventReason == step.DrainedReason && r.renewals.Any(func(n *step.Renewal) bool { return n.Is(event.Node) && n.Phase == step.Stopped })
	})
	r.events = nil
	byNode := map[kube.NodeRef][]Event{}
	for _, event := range events {
		r.Progress(event)
		if event.EventReason != "" && event.Node.Name != "" {
			byNode[event.Node.NodeRef] = append(byNode[event.Node.NodeRef], event)
		}
	}
	_ = wait.Each(ctx, slices.Collect(maps.Values(byNode)), func(ctx context.Context, ofNode []Event) error {
		for _, event := range ofNode {
			r.cluster.Event(ctx, event.Node.Object(), corev1.EventTypeNormal, event.EventReason, event.String())
		}
		return nil
	})
}
