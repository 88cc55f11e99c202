package balancer

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Baseline holds, by digest, the sets in which an old node was a healthy target. It is stored in records.
type Baseline map[string]Was

// Was is what a node was in one set. It is zero where the node forwarded the requests, or a DaemonSet answered them.
type Was struct {
	// Healthy is how many healthy targets the set had, if the node needed a pod that moves.
	Healthy int   `json:"healthy,omitempty"`
	Port    int32 `json:"port,omitempty"`
}

// BaselineOf is for a node whose drain moves these pods.
func BaselineOf(registrations []Registration, moving []*corev1.Pod) Baseline {
	baseline := Baseline{}
	for _, r := range registrations {
		switch {
		case !r.IsHealthy():
		case slices.ContainsFunc(moving, r.Needs):
			baseline[r.digest()] = Was{Healthy: len(r.HealthyBeside("")), Port: r.Port}
		default:
			baseline[r.digest()] = Was{}
		}
	}
	return baseline
}

// With keeps what an earlier look saw, since the node may be the worse for what followed that.
func (b Baseline) With(earlier Baseline) Baseline {
	both := Baseline{}
	maps.Copy(both, b)
	maps.Copy(both, earlier)
	return both
}

// NeedsPods reports a set in which only a node with a moved pod is healthy.
func (b Baseline) NeedsPods() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(b)), func(was Was) bool { return was.Healthy > 0 })
}

func (b Baseline) forwards(r Registration) bool {
	was, has := b[r.digest()]
	return has && was.Healthy == 0
}

// NotTakenOver names the sets in which a replacement must be healthy before it has any workload, and is not.
func (b Baseline) NotTakenOver(node string, registrations []Registration) (problems wait.Problems) {
	for _, r := range registrations {
		if b.forwards(r) && !r.IsHealthy() {
			problems = append(problems, notHealthy(node, r.Set, r.Target))
		}
	}
	return problems
}

// Failing is NotTakenOver for a node that has passed. It may since have been told to leave, by an autoscaler for one.
func (b Baseline) Failing(node string, registrations []Registration) wait.Problems {
	return b.NotTakenOver(node, slices.DeleteFunc(slices.Clone(registrations), func(r Registration) bool { return r.State != unhealthy }))
}

// NotTakenOverByAny is NotTakenOver where any of several nodes may stand in.
func (b Baseline) NotTakenOverByAny(nodes []*corev1.Node, registrations []Registration) (problems wait.Problems) {
	for _, r := range registrations {
		isHealthy := func(node *corev1.Node) bool { return r.Targets[InstanceOf(node)].State == healthy }
		if b.forwards(r) && len(nodes) > 0 && !slices.ContainsFunc(nodes, isHealthy) {
			problems = append(problems, notHealthy(nodes[0].Name, r.Set, r.Targets[InstanceOf(nodes[0])]))
		}
	}
	return problems
}

// Short names the sets that have fewer healthy targets than the moved pods should give them. Pods may have come to share a node,
// so that is not always as many as before. Moved holds the Ready pods of the moved workloads, by their nodes.
func (b Baseline) Short(old string, registrations []Registration, moved map[*corev1.Node][]*corev1.Pod) (problems wait.Problems) {
	for _, r := range registrations {
		was := b[r.digest()]
		r.Port = was.Port
		registered, waiting := sets.New[string](), []*corev1.Node{}
		for node, pods := range moved {
			instance := InstanceOf(node)
			if instance == old || !slices.ContainsFunc(pods, r.Needs) {
				continue
			}
			if state := r.Targets[instance].State; state != "" && state != draining {
				registered.Insert(instance)
			}
			if r.Targets[instance].State != healthy {
				waiting = append(waiting, node)
			}
		}
		if have, want := len(r.HealthyBeside(old)), min(was.Healthy, max(1, registered.Len())); have < want && len(waiting) > 0 {
			node := slices.MinFunc(waiting, func(a, b *corev1.Node) int { return strings.Compare(a.Name, b.Name) })
			problem := notHealthy(node.Name, r.Set, r.Targets[InstanceOf(node)])
			problem.Cause += fmt.Sprintf(". That has %d of %d healthy targets", have, want)
			problems = append(problems, problem)
		}
	}
	return problems
}

func notHealthy(node string, set Set, target Target) wait.Problem {
	return wait.Problem{
		Code: "target_not_healthy", Object: "Node " + node, Cause: "is no healthy target of " + set.String() + ": " + describe(target),
		Source: wait.Source{Kind: "Node", Name: node, Node: node},
		Remedy: "Fix the node's image, its security groups or the health check, then apply again to continue. " +
			`If new nodes are not meant to be its targets, add "` + strings.ToLower(set.Name()) + `" to health.ignore.`,
	}
}
