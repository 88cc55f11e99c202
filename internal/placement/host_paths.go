package placement

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// systemFolders hold what the node's image and its daemons make, and what no program expects to outlast a restart.
var systemFolders = []string{
	"/bin", "/boot", "/dev", "/etc", "/lib", "/lib32", "/lib64", "/opt/cni", "/proc", "/run", "/sbin", "/sys", "/tmp",
	"/usr/bin", "/usr/include", "/usr/lib", "/usr/lib64", "/usr/libexec", "/usr/local/bin", "/usr/sbin", "/usr/src",
	"/usr/share/ca-certificates", "/usr/local/share/ca-certificates", "/usr/share/zoneinfo",
	"/usr/local/cuda", "/usr/local/nvidia", "/home/kubernetes/bin",
	"/var/cache", "/var/lock", "/var/log", "/var/run", "/var/tmp",
	"/var/lib/cni", "/var/lib/containerd", "/var/lib/containers", "/var/lib/docker", "/var/lib/kubelet",
}

// dockerVolumes is the one place in a system folder where programs keep data.
const dockerVolumes = "/var/lib/docker/volumes/"

// transientFolders hold no data even where a claim leads to them. Provisioners do put volumes into /tmp and /var/lib/kubelet.
var transientFolders = []string{"/proc", "/run", "/sys", "/var/log", "/var/run"}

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
	name := path.Clean(source.Path)
	switch {
	case isTransient(source), ptr.Deref(source.Type, "") == corev1.HostPathBlockDev, slices.Contains(wholeTrees, name):
		return false
	case strings.HasPrefix(name, dockerVolumes):
		return true
	}
	return !isUnder(name, systemFolders)
}

func isTransient(source corev1.HostPathVolumeSource) bool {
	name, kind := path.Clean(source.Path), ptr.Deref(source.Type, "")
	return kind == corev1.HostPathSocket || kind == corev1.HostPathCharDev ||
		slices.Contains([]string{".sock", ".socket", ".log"}, path.Ext(name)) || isUnder(name, transientFolders)
}

func isUnder(name string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(name+"/", folder+"/") })
}
