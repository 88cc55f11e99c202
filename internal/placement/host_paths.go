package placement

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// systemFolders hold what the node's image and its daemons make, and what no program expects to outlast a restart.
var systemFolders = []string{
	"/bin", "/boot", "/dev", "/etc", "/lib", "/lib32", "/lib64", "/opt/cni", "/proc", "/run", "/sbin", "/sys", "/tmp",
	"/usr/bin", "/usr/include", "/usr/lib", "/usr/lib64", "/usr/libexec", "/usr/local/bin", "/usr/sbin", "/usr/src",
	"/usr/share/ca-certificates", "/usr/local/share/ca-certificates", "/usr/share/zoneinfo",
	"/var/cache", "/var/lock", "/var/log", "/var/run", "/var/tmp",
	"/var/lib/cni", "/var/lib/containerd", "/var/lib/containers", "/var/lib/docker", "/var/lib/kubelet",
}

// wholeTrees are mounted by programs that look after the node, and are nobody's place for data.
var wholeTrees = []string{"/", "/usr", "/var"}

// DataPaths returns the folders and files of its node that the pod may write its own data to.
func DataPaths(pod *corev1.Pod) []string {
	var paths []string
	for _, volume := range pod.Spec.Volumes {
		if volume.HostPath == nil {
			continue
		}
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			for _, mount := range container.VolumeMounts {
				mounted := *volume.HostPath
				mounted.Path = path.Join(mounted.Path, mount.SubPath, mount.SubPathExpr)
				if mount.Name == volume.Name && !mount.ReadOnly && holdsData(mounted) {
					paths = append(paths, mounted.Path)
				}
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// holdsData is false for sockets, devices, logs and system folders.
func holdsData(source corev1.HostPathVolumeSource) bool {
	special := []corev1.HostPathType{corev1.HostPathSocket, corev1.HostPathCharDev, corev1.HostPathBlockDev}
	if source.Type != nil && slices.Contains(special, *source.Type) {
		return false
	}
	name := path.Clean(source.Path)
	if slices.Contains(wholeTrees, name) || slices.Contains([]string{".sock", ".socket", ".log"}, path.Ext(name)) {
		return false
	}
	return !slices.ContainsFunc(systemFolders, func(folder string) bool { return strings.HasPrefix(name+"/", folder+"/") })
}
