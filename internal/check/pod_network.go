package check

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Each of the two pods serves HTTP, and is Ready while it can fetch from the other. It learns the other's address from
// an annotation, which the kubelet keeps in a file.
const (
	peerAnnotation = "kubecycle.io/peer"
	probePort      = "8080"
	// mostPeers is how many old nodes are tried, since a full one refuses the pod.
	mostPeers = 5
)

func networkSpec(settings Pod, node string) corev1.PodSpec {
	fetch := &corev1.ExecAction{Command: []string{"sh", "-c", `read -r url </probe/peer; wget -q -Y off -O /dev/null "$url"`}}
	spec := settings.spec(node, corev1.Container{
		Command:        []string{"httpd", "-f", "-p", probePort, "-h", "/probe"},
		VolumeMounts:   []corev1.VolumeMount{{Name: "probe", MountPath: "/probe"}},
		ReadinessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{Exec: fetch}, PeriodSeconds: 1, TimeoutSeconds: 3},
		SecurityContext: &corev1.SecurityContext{ // as the restricted Pod Security level asks
			RunAsNonRoot: new(true), RunAsUser: new(int64(65534)), AllowPrivilegeEscalation: new(false),
			Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
	})
	spec.Volumes = []corev1.Volume{{Name: "probe", VolumeSource: corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{
		Items: []corev1.DownwardAPIVolumeFile{{
			Path: "peer", FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['" + peerAnnotation + "']"},
		}},
	}}}}
	return spec
}

func (r *Run) connect(ctx context.Context, p *Probes, node *corev1.Node, peers []*corev1.Node) (Result, error) {
	peer := r.choose(node, peers)
	if peer == nil {
		return Result{Problems: r.problem("check_cannot_run", "no other Ready node can take a pod to connect to from node "+node.Name,
			"Add a node, or remove the check.")}, nil
	}
	ends := []end{{node: node}, {node: peer}}
	keys := []probeKey{{r, node.UID, peer.UID}, {r, peer.UID, node.UID}}
	var overdue bool
	for i := range ends {
		var err error
		if ends[i].pod, overdue, err = p.run(ctx, keys[i], *r.PodNetwork, networkSpec(*r.PodNetwork, ends[i].node.Name)); err != nil {
			return Result{}, err
		}
	}
	if old := ends[1].pod; hasEnded(old) && exitOf(old) == nil && len(r.full) < mostPeers && len(r.full)+1 < len(peers) {
		r.full = append(r.full, peer.UID)
		return Result{Problems: r.problem(Running, "node "+peer.Name+" has no room for its pod, so another is tried", "")}, p.stop(ctx, keys...)
	}
	result := r.judgeNetwork(ends, overdue)
	if !result.Problems.Has(Running) {
		return result, p.stop(ctx, keys...)
	}
	for i, from := range ends {
		if url := ends[1-i].url(); from.pod != nil && url != "" && from.pod.Annotations[peerAnnotation] != url {
			if err := p.introduce(ctx, from.pod, url); err != nil {
				return result, err
			}
		}
	}
	return result, nil
}

// choose keeps to one peer for as long as that is offered.
func (r *Run) choose(node *corev1.Node, peers []*corev1.Node) *corev1.Node {
	peers = slices.DeleteFunc(slices.Clone(peers), func(peer *corev1.Node) bool {
		return peer.UID == node.UID || slices.Contains(r.full, peer.UID) || peer.Labels[corev1.LabelOSStable] != node.Labels[corev1.LabelOSStable]
	})
	if len(peers) == 0 {
		return nil
	}
	peer := peers[max(0, slices.IndexFunc(peers, func(peer *corev1.Node) bool { return peer.UID == r.peer }))]
	r.peer = peer.UID
	return peer
}

// end is one of the two pods. It is nil until its Job has made it.
type end struct {
	node *corev1.Node
	pod  *corev1.Pod
}

// url is empty until the pod serves.
func (e end) url() string {
	if e.pod == nil || e.pod.Status.PodIP == "" || e.pod.Status.Phase != corev1.PodRunning {
		return ""
	}
	return "http://" + net.JoinHostPort(e.pod.Status.PodIP, probePort) + "/peer"
}

func (c Check) judgeNetwork(ends []end, overdue bool) (result Result) {
	var causes []string
	for i, from := range ends {
		to, what := ends[1-i], "its pod on node "+from.node.Name
		switch exit := exitOf(from.pod); {
		case exit != nil:
			return Result{Failed: true, Problems: c.problem("check_cannot_run",
				fmt.Sprintf("%s exited with code %d: %s", what, exit.ExitCode, excerpt(exit.Message)), "Use an image with BusyBox's sh, httpd and wget.")}
		case from.url() == "":
			result.Failed = result.Failed || hasEnded(from.pod)
			causes = append(causes, what+" has not started: "+whyNotRunning(from.pod, c.PodNetwork.Namespace))
		case to.url() != "" && (from.pod.Annotations[peerAnnotation] != to.url() || !kube.PodReady(from.pod)):
			causes = append(causes, fmt.Sprintf("%s (%s) cannot connect to its pod on node %s (%s)",
				what, from.pod.Status.PodIP, to.node.Name, to.pod.Status.PodIP))
		}
	}
	code := Running
	if result.Failed = len(causes) > 0 && (result.Failed || overdue); result.Failed {
		code = "pod_network_failed"
	}
	for _, cause := range causes {
		result.Problems = append(result.Problems, c.problem(code, cause,
			"Check the CNI on both nodes, and what lies between them: routes, security groups and network policies, for TCP port "+
				probePort+". Then apply again to continue.")...)
	}
	return result
}

func (p *Probes) introduce(ctx context.Context, pod *corev1.Pod, url string) error {
	patch, err := json.Marshal(map[string]map[string]map[string]string{"metadata": {"annotations": {peerAnnotation: url}}})
	if err != nil {
		return err
	}
	return wait.Retry(ctx, func(ctx context.Context) error {
		_, err := p.lease.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		return kube.IgnoreNotFound("update pod "+kube.Key(pod), err)
	})
}
