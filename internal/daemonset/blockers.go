package daemonset

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Blockers is what stops Apply before its first write.
func (p *Plan) Blockers() wait.Problems {
	problems := append(p.MissingContainers(p.spec), p.unplannedRestarts()...)
	if len(p.volumes) > 0 {
		problems = slices.Concat(problems, p.guesses(p.spec, p.nodes), p.guessesDockershim())
	}
	for _, runtime := range p.foreign {
		if p.needed[runtime] {
			problems = append(problems, p.problem("variant_name_taken",
				fmt.Sprintf("needs a variant named %s, but another DaemonSet has that name", variantKey(p.Key(), runtime).Name),
				"Remove or rename that DaemonSet."))
		}
	}
	for _, move := range slices.Concat(p.strays, p.moves) {
		problems = append(problems, p.immovable(move.node)...)
	}
	return problems
}

// immovable finds what keeps the twins that make a hand-over safe from appearing, or from staying Pending.
func (p *Plan) immovable(node *corev1.Node) wait.Problems {
	problem := wait.Problem{Code: "handover_blocked", Object: "Node " + node.Name}
	taint, barred := p.fit.barredBy(node)
	foreign := slices.IndexFunc(p.pods[node.Name], func(pod *corev1.Pod) bool { return p.ownerOf(pod) == nil })
	switch {
	case len(p.running(p.pods, node.Name)) == 0:
		return nil
	case barred:
		problem.Cause = fmt.Sprintf("has the taint %s, which %s does not tolerate, so its pod there cannot be handed over", taint.ToString(), p.Key())
		problem.Remedy = "Remove the taint or delete that pod, then apply again."
	case kube.WithHostname(node).Labels[corev1.LabelHostname] == "":
		problem.Cause = "has no label " + corev1.LabelHostname + ", so a second pod could start on it during the hand-over"
		problem.Remedy = "Restore the label, then apply again."
	case foreign >= 0:
		problem.Cause = fmt.Sprintf("runs pod %s, which matches the selector of %s but is not its own", p.pods[node.Name][foreign].Name, p.Key())
		problem.Remedy = "Give that pod other labels, then apply again."
	default:
		return nil
	}
	return wait.Problems{problem}
}

// guesses finds the cases in which a default socket would be a guess.
func (f *Family) guesses(spec Spec, nodes []*corev1.Node) wait.Problems {
	socket := f.Socket()
	explained := slices.ContainsFunc(slices.Concat(slices.Collect(maps.Values(spec.Sockets)), slices.Collect(maps.Values(f.record.Sockets))),
		func(override string) bool { return cri.SamePath(override, socket) })
	if _, runtime := cri.Classify(socket); runtime == "" && !explained {
		return wait.Problems{f.problem("socket_unknown", "mounts "+socket+", whose runtime cannot be told from its name",
			fmt.Sprintf("Name it in sockets, as in sockets = { containerd = %q }.", socket))}
	}
	if spec.Sockets[cri.Containerd] != "" {
		return nil
	}
	assumed := f.DefaultSockets()[cri.Containerd]
	for _, node := range nodes {
		if distribution, socket := cri.DistributionSocket(node); socket != "" && !cri.SamePath(socket, assumed) && f.fit.selects(node) {
			return wait.Problems{{
				Code:   "socket_differs",
				Object: "Node " + node.Name, Cause: fmt.Sprintf("runs %s, whose containerd is not at %s", distribution, assumed),
				Remedy: fmt.Sprintf("Set sockets = { containerd = %q }. One DaemonSet has one socket for each runtime.", socket),
			}}
		}
	}
	return nil
}

// guessesDockershim finds a Docker node that serves CRI through cri-dockerd, whose socket differs between installations.
func (p *Plan) guessesDockershim() wait.Problems {
	if p.spec.Sockets[cri.Docker] != "" {
		return nil
	}
	assumed := p.DefaultSockets()[cri.Docker]
	working := sets.New(nodesOf(p.livePods(func(node *corev1.Node, pod *corev1.Pod) bool {
		runtime, _ := cri.Reported(node.Status.NodeInfo.ContainerRuntimeVersion)
		return runtime == cri.Docker && kube.PodReadyOn(pod, node) && cri.SamePath(socketIn(&pod.Spec, p.volumes), assumed)
	}))...)
	for _, node := range p.nodes {
		socket, stated := cri.DockerdSocket(node)
		switch {
		case socket == "", !p.fit.selects(node), cri.SamePath(socket, assumed), working.Has(node.Name):
		case !stated && (len(working) > 0 || p.found()[cri.Docker] != ""):
		default:
			return wait.Problems{{
				Code: "socket_differs", Object: "Node " + node.Name, Cause: "runs Docker through cri-dockerd, and nothing shows that its socket is " + assumed,
				Remedy: fmt.Sprintf("Set sockets = { docker = %q }, or to the path in the kubelet's container runtime endpoint.", socket),
			}}
		}
	}
	return nil
}
