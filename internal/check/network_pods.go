package check

import (
	"context"
	"encoding/json"
	"net"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Each of the two pods of a pod_network check serves HTTP from a container that is Ready while it can fetch from the other pod.
// It learns the other's address from an annotation, which the kubelet keeps in a file. A second container is Ready while it can
// resolve and reach the one Service that every cluster has.
const (
	peerAnnotation   = "kubecycle.io/peer"
	probePort        = "8080"
	serviceContainer = "service"
	probeService     = "kubernetes.default.svc"
)

func networkSpec(settings Pod, node string) corev1.PodSpec {
	server := readyWhile(`read -r url </probe/peer; wget -q -Y off -O /dev/null "$url"`)
	server.Command = []string{"httpd", "-f", "-p", probePort, "-h", "/probe"}
	server.VolumeMounts = []corev1.VolumeMount{{Name: "probe", MountPath: "/probe"}}
	client := readyWhile("nc -w 2 " + probeService + " 443 </dev/null")
	client.Name, client.Image = serviceContainer, settings.Image
	client.Command = []string{"sh", "-c", "sleep 86400"}

	spec := settings.spec(node, server)
	spec.Containers = append(spec.Containers, client)
	spec.Volumes = []corev1.Volume{{Name: "probe", VolumeSource: corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{
		Items: []corev1.DownwardAPIVolumeFile{{
			Path: "peer", FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['" + peerAnnotation + "']"},
		}},
	}}}}
	return spec
}

func readyWhile(script string) corev1.Container {
	run := corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"sh", "-c", script}}}
	return corev1.Container{
		ReadinessProbe: &corev1.Probe{ProbeHandler: run, PeriodSeconds: 1, TimeoutSeconds: 3},
		SecurityContext: &corev1.SecurityContext{ // as the restricted Pod Security level asks
			RunAsNonRoot: new(true), RunAsUser: new(int64(65534)), AllowPrivilegeEscalation: new(false),
			Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
	}
}

// pair has the node that is being checked first.
type pair [2]end

// end is one of the two pods. It is nil until its Job has made it.
type end struct {
	node  *corev1.Node
	isOld bool
	pod   *corev1.Pod
}

// url is empty until the pod serves.
func (e end) url() string {
	if e.pod == nil || e.pod.Status.PodIP == "" || e.pod.Status.Phase != corev1.PodRunning {
		return ""
	}
	return "http://" + net.JoinHostPort(e.pod.Status.PodIP, probePort) + "/peer"
}

func (e end) knows(other end) bool { return e.pod.Annotations[peerAnnotation] == other.url() }

func (e end) reaches(other end) bool { return e.knows(other) && e.isReady(container) }

func (e end) reachesService() bool { return e.isReady(serviceContainer) }

func (e end) isReady(name string) bool {
	return slices.ContainsFunc(e.pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool { return status.Name == name && status.Ready })
}

// introduce gives each pod the other's address, once that serves.
func (p *Probes) introduce(ctx context.Context, ends pair) error {
	for i, from := range ends {
		if to := ends[1-i]; from.pod != nil && to.url() != "" && !from.knows(to) {
			if err := p.annotate(ctx, from.pod, to.url()); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *Probes) annotate(ctx context.Context, pod *corev1.Pod, url string) error {
	patch, err := json.Marshal(map[string]map[string]map[string]string{"metadata": {"annotations": {peerAnnotation: url}}})
	if err != nil {
		return err
	}
	return wait.Retry(ctx, func(ctx context.Context) error {
		_, err := p.lease.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		return kube.IgnoreNotFound("update pod "+kube.Key(pod), err)
	})
}
