package lab

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Image is what a simulated machine boots.
type Image struct {
	// ID is the image id that a launch template names to get this image.
	ID      string
	Runtime string
	OS      string
	Kubelet string
	// Sockets are the sockets that exist on the host, under /run.
	Sockets []string
	// NeverReady nodes register, and stay NotReady.
	NeverReady bool
	// NeverJoins machines run, and never register.
	NeverJoins bool
}

// The images that launch templates can name.
var (
	Docker = Image{
		ID: "ami-00000000000d0c4e4", Runtime: "docker://20.10.24", OS: "Amazon Linux 2", Kubelet: "v1.32.9-eks-113cf36",
		Sockets: []string{"/run/docker.sock", "/run/dockershim.sock"},
	}
	Containerd = Image{
		ID: "ami-0000000000c0417d1", Runtime: "containerd://1.7.27", OS: "Amazon Linux 2023.8.20250915", Kubelet: "v1.33.5-eks-113cf36",
		Sockets: []string{"/run/containerd/containerd.sock"},
	}
	Patched = Image{
		ID: "ami-0000000000c0417d3", Runtime: "containerd://1.7.29", OS: "Amazon Linux 2023.9.20251208", Kubelet: Containerd.Kubelet,
		Sockets: Containerd.Sockets,
	}
	Containerd2 = Image{
		ID: "ami-0000000000c0417d2", Runtime: "containerd://2.1.4", OS: "Amazon Linux 2023.9.20251027", Kubelet: "v1.34.1-eks-113cf36",
		Sockets: Containerd.Sockets,
	}
	CRIO = Image{
		ID: "ami-0000000000000c410", Runtime: "cri-o://1.33.4", OS: "Fedora CoreOS 42", Kubelet: "v1.33.5",
		Sockets: []string{"/run/crio/crio.sock"},
	}
	Broken = Image{
		ID: "ami-00000000000000bad", Runtime: "containerd://2.2.3", OS: Containerd2.OS, Kubelet: Containerd2.Kubelet,
		Sockets: Containerd.Sockets, NeverReady: true,
	}
	Silent = Image{ID: "ami-0000000000000dead", NeverJoins: true}

	images = []Image{Docker, Containerd, Patched, Containerd2, CRIO, Broken, Silent}
	// releases gives what a managed node group boots. With any other release that is Docker.
	releases = map[string]Image{"1.33.5-20251103": Containerd, "1.33.5-20251209": Patched, "1.34.1-20251209": Containerd2}
)

// missingSocket returns a socket that the pod mounts and the image lacks, and whether the
// kubelet checks for one of those before it starts the pod.
func (i Image) missingSocket(pod *corev1.Pod) (socket string, checked bool) {
	for _, volume := range pod.Spec.Volumes {
		if host := volume.HostPath; host != nil && path.Ext(host.Path) == ".sock" &&
			!slices.Contains(i.Sockets, strings.Replace(host.Path, "/var/run/", "/run/", 1)) {
			if socket = host.Path; host.Type != nil && *host.Type == corev1.HostPathSocket {
				return socket, true
			}
		}
	}
	return socket, false
}

// installsCNI reports whether the pod writes the node's network configuration.
func installsCNI(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
		return volume.HostPath != nil && volume.HostPath.Path == "/etc/cni/net.d"
	})
}
