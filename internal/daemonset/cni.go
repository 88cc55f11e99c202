package daemonset

import (
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// IsCNI reports a DaemonSet that mounts the host's CNI configuration or binaries.
func IsCNI(set *appsv1.DaemonSet) bool {
	return ConfiguresCNI(set) || mountsHostPath(set, "/cni", "/cni/bin")
}

// ConfiguresCNI reports a DaemonSet that mounts the kubelet's CNI configuration, wherever the distribution keeps it.
func ConfiguresCNI(set *appsv1.DaemonSet) bool { return mountsHostPath(set, "/cni/net.d") }

func mountsHostPath(set *appsv1.DaemonSet, endings ...string) bool {
	return slices.ContainsFunc(set.Spec.Template.Spec.Volumes, func(volume corev1.Volume) bool {
		return volume.HostPath != nil && slices.ContainsFunc(endings, func(ending string) bool {
			return strings.HasSuffix(path.Clean(volume.HostPath.Path), ending)
		})
	})
}
