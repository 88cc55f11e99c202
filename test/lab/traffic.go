package lab

import (
	"context"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
)

// Route is how a target answers the requests for an app.
type Route int

// The routes.
const (
	// Forwarded is through a node port, to a pod on any node. ThroughOwnNode needs a pod on the target itself.
	Forwarded Route = iota
	ThroughOwnNode
	ByAddress
)

// Traffic is a load balancer's health checks, and a client behind it. Each round sends a request to every target that is healthy.
type Traffic struct {
	mu   sync.Mutex
	sent int
	lost []string
	// refuses tells the nodes that answer nothing, as behind a wrong security group.
	refuses func(*corev1.Node) bool
}

// SendTraffic runs until the next Reset. It counts from the first round in which there is a healthy target.
// A pod answers until it is gone, as one does that has a preStop hook.
func (c *Cluster) SendTraffic(arn, app string, route Route) *Traffic {
	traffic := &Traffic{refuses: func(*corev1.Node) bool { return false }}
	c.keepReconciling(Controller("traffic to "+arn), func(ctx context.Context) error {
		nodes, pods, err := c.nodesAndPods(ctx)
		if err != nil {
			return err
		}
		pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool {
			return pod.Labels["app"] != app || !slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
				return condition.Type == corev1.PodReady && (condition.Status == corev1.ConditionTrue || pod.DeletionTimestamp != nil)
			})
		})
		traffic.mu.Lock()
		defer traffic.mu.Unlock()
		answers := func(id string) bool { return traffic.answers(id, route, nodes, pods) }
		traffic.count(c.AWS.Targets.Check(arn, answers), answers)
		return nil
	})
	return traffic
}

func (t *Traffic) answers(id string, route Route, nodes map[string]*corev1.Node, pods []*corev1.Pod) bool {
	for instance, node := range nodes {
		hasPod := slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
			return route == Forwarded || pod.Spec.NodeName == node.Name && (route == ThroughOwnNode || pod.Status.PodIP == id)
		})
		if hasPod && (instance == id || route == ByAddress) && nodeReady(node) && !t.refuses(node) {
			return true
		}
	}
	return false
}

func (t *Traffic) count(routed []string, answers func(id string) bool) {
	if len(routed) == 0 && t.sent > 0 {
		t.lost = append(t.lost, fmt.Sprintf("request %d found no healthy target", t.sent))
	}
	for _, id := range routed {
		t.sent++
		if !answers(id) {
			t.lost = append(t.lost, fmt.Sprintf("request %d went to %s, which did not answer", t.sent, id))
		}
	}
}

// Refuse has some nodes answer nothing from now on.
func (t *Traffic) Refuse(refuses func(*corev1.Node) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.refuses = refuses
}

// Forget leaves out the requests that were lost so far.
func (t *Traffic) Forget() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lost = nil
}

// Report counts the requests so far, and says why each that was lost was.
func (t *Traffic) Report() (sent int, lost []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.sent, slices.Clone(t.lost)
}
