package check

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const (
	// NetworkFailed is the code of a pod_network check that has said no.
	NetworkFailed wait.Code = "pod_network_failed"
	// DefaultName is that of the check which nobody has declared. No user's check can have it.
	DefaultName = "pod_network (default)"
	// DefaultImage is on a registry that has no limit for pulls from AWS.
	DefaultImage = "public.ecr.aws/docker/library/busybox:1.37"
	// DefaultNamespace is where the pods of a check run.
	DefaultNamespace = "kube-system"
	// NetworkTimeout is how long a pod_network check may take.
	NetworkTimeout = 3 * time.Minute

	// mostFull is how many old nodes may refuse the pod before no other is tried.
	mostFull = 20
	// serviceGrace is how long the pod on an old node gets to show that the Service can be reached at all.
	serviceGrace = 10 * time.Second
)

// DefaultNetwork is for a roll that changes the pod network, and declares no pod_network check.
func DefaultNetwork() Check {
	return Check{Name: DefaultName, PodNetwork: &Pod{Image: DefaultImage, Namespace: DefaultNamespace, Timeout: NetworkTimeout}}
}

func isWindows(node *corev1.Node) bool {
	return node.Labels[corev1.LabelOSStable] == string(corev1.Windows)
}

// Rehearse runs a pod_network check on old nodes alone. That proves the pull, and that a later failure is the new node's.
func (r *Run) Rehearse(ctx context.Context, p *Probes, old []*corev1.Node) (Result, error) {
	first := r.choose(0, old, nil)
	if first == nil && len(r.full) > 0 {
		return r.allFull(), nil
	}
	if first == nil {
		return Result{}, nil
	}
	second := r.choose(1, old, first)
	if second == nil {
		second = first
	}
	result, err := r.connect(ctx, p, pair{{node: first, isOld: true}, {node: second, isOld: true}})
	for i := range result.Problems {
		if result.Failed {
			result.Problems[i].Code = "check_cannot_run"
			result.Problems[i].Cause = "between the old nodes, before any change, " + result.Problems[i].Cause
			result.Problems[i].Remedy = r.howToRun()
		}
	}
	return result, err
}

func (c Check) howToRun() string {
	needs := fmt.Sprintf("Its pods, in namespace %s, must be admitted, pull %s, and reach each other on TCP port %s.",
		c.PodNetwork.Namespace, c.PodNetwork.Image, probePort)
	if c.Name != DefaultName {
		return needs + " The image needs BusyBox."
	}
	return needs + " For another image or namespace, declare a pod_network check. " +
		`To roll without one, as when the network is broken already, add "pod_network" to the rollout's ignore_safeguards.`
}

func (r *Run) allFull() Result {
	cause := fmt.Sprintf("the kubelet refuses its pod on each old node that was tried (%d), since that is full", len(r.full))
	return Result{Failed: true, Problems: r.problem("check_cannot_run", cause, "Add a node. "+r.howToRun())}
}

func (r *Run) connectToPeer(ctx context.Context, p *Probes, node *corev1.Node, peers Peers) (Result, error) {
	const noPeer = "no other Ready node can take a pod to connect to"
	switch peer := r.choose(1, peers.Nodes, node); {
	case isWindows(node):
		p.skip(r.Check, node, "it runs Windows")
		return Result{}, nil
	case peer != nil:
		return r.connect(ctx, p, pair{{node: node}, {node: peer, isOld: true}})
	case len(r.full) > 0 && !peers.MayLack:
		return r.allFull(), nil
	case r.Name == DefaultName, peers.MayLack:
		p.skip(r.Check, node, noPeer)
		return Result{}, nil
	}
	return Result{Problems: r.problem("check_cannot_run", noPeer+" from node "+node.Name, "Add a node, or remove the check.")}, nil
}

// choose gives the old node for one of the two pods. It keeps to one for as long as that is offered.
func (r *Run) choose(end int, offered []*corev1.Node, other *corev1.Node) *corev1.Node {
	offered = slices.DeleteFunc(slices.Clone(offered), func(node *corev1.Node) bool {
		// Pods on hybrid nodes have another CNI, and often no route to those in the VPC.
		unfit := other != nil && (node.UID == other.UID || kube.IsHybrid(node) != kube.IsHybrid(other))
		return unfit || slices.Contains(r.full, node.UID) || isWindows(node)
	})
	if len(offered) == 0 || len(r.full) >= mostFull {
		return nil
	}
	chosen := offered[max(0, slices.IndexFunc(offered, func(node *corev1.Node) bool { return node.UID == r.chosen[end] }))]
	r.chosen[end] = chosen.UID
	return chosen
}

func (r *Run) connect(ctx context.Context, p *Probes, ends pair) (Result, error) {
	var keys []probeKey
	var overdue bool
	for i := range ends {
		keys = append(keys, probeKey{run: r, node: ends[0].node.UID, peer: ends[1].node.UID, end: i})
		var err error
		if ends[i].pod, overdue, err = p.run(ctx, keys[i], *r.PodNetwork, networkSpec(*r.PodNetwork, ends[i].node.Name)); err != nil {
			return Result{}, err
		}
	}
	for _, end := range ends {
		if end.isOld && hasEnded(end.pod) && exitOf(end.pod) == nil {
			r.full = append(r.full, end.node.UID)
			return Result{Problems: r.problem(Running, "node "+end.node.Name+" has no room for its pod, so another is tried", "")}, p.stop(ctx, keys...)
		}
	}
	result := r.judgeNetwork(ends, overdue)
	if len(result.Problems) > 0 {
		result.Problems[0].Source = cmp.Or(p.sourceOf(keys[0]), p.sourceOf(keys[1]))
		r.connectedFor = nil
	} else {
		result = r.judgeService(ends, overdue, r.lacksService(ctx, p, ends))
	}
	if !result.Problems.Has(Running) {
		r.connectedFor = nil
		return result, p.stop(ctx, keys...)
	}
	return result, p.introduce(ctx, ends)
}

// lacksService reports a cluster in which no old node reaches the Service. A run waits only once to find that out.
func (r *Run) lacksService(ctx context.Context, p *Probes, ends pair) bool {
	if r.connectedFor == nil {
		r.connectedFor = wait.Stopwatch(ctx)
	}
	if r.connectedFor() > serviceGrace && !ends[1].reachesService() {
		p.lacksService.Store(true)
	}
	return p.lacksService.Load()
}

func (c Check) judgeNetwork(ends pair, overdue bool) Result {
	var causes []string
	var ended bool
	for i, from := range ends {
		to, what := ends[1-i], "its pod on node "+from.node.Name
		switch exit := exitOf(from.pod); {
		case exit != nil:
			return Result{Failed: true, Problems: c.problem("check_cannot_run",
				fmt.Sprintf("%s exited with code %d: %s", what, exit.ExitCode, excerpt(exit.Message)), "Use an image with BusyBox's sh, httpd and wget.")}
		case from.pod == nil:
			causes = append(causes, what+" has not been created")
		case from.url() == "":
			ended = ended || hasEnded(from.pod)
			causes = append(causes, what+" has not started: "+whyNotRunning(from.pod))
		case to.url() != "" && !from.reaches(to):
			causes = append(causes, fmt.Sprintf("%s (%s) cannot connect to its pod on node %s (%s)",
				what, from.pod.Status.PodIP, to.node.Name, to.pod.Status.PodIP))
		}
	}
	return c.verdict(slices.Compact(causes), ended || overdue,
		"Check the CNI on both nodes, and what lies between them: routes, security groups and network policies, for TCP port "+probePort+".")
}

// judgeService asks of a new node only what works from an old one.
func (c Check) judgeService(ends pair, overdue, clusterLacksIt bool) Result {
	renewed, old := ends[0], ends[1]
	switch {
	case renewed.isOld, renewed.reachesService():
		return Result{}
	case old.reachesService():
		cause := fmt.Sprintf("its pod on node %s cannot resolve %s and connect to that Service, as its pod on node %s can",
			renewed.node.Name, probeService, old.node.Name)
		return c.verdict([]string{cause}, overdue, "Check kube-proxy and the CNI on that node, and its way to the cluster's DNS and API server.")
	case clusterLacksIt, overdue:
		return Result{}
	}
	return Result{Problems: c.problem(Running, "neither of its pods has reached "+probeService+" yet", "Apply again to continue.")}
}

func (c Check) verdict(causes []string, final bool, remedy string) Result {
	result, code := Result{Failed: final && len(causes) > 0}, Running
	if result.Failed {
		code = NetworkFailed
	}
	for _, cause := range causes {
		result.Problems = append(result.Problems, c.problem(code, cause, remedy+" Then apply again to continue.")...)
	}
	return result
}
