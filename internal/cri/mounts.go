package cri

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Mount is a host path through which a pod reaches a runtime.
type Mount struct {
	Volume   string
	HostPath string
	Kind     MountKind
	// Runtime is empty for a directory that serves every runtime.
	Runtime Runtime
}

// Mounts returns the pod's volumes that are a runtime's socket, or a directory above one.
func Mounts(pod *corev1.PodSpec) []Mount {
	var mounts []Mount
	for _, volume := range pod.Volumes {
		if volume.HostPath == nil {
			continue
		}
		if kind, runtime := Classify(volume.HostPath.Path); kind != "" {
			mounts = append(mounts, Mount{Volume: volume.Name, HostPath: volume.HostPath.Path, Kind: kind, Runtime: runtime})
		}
	}
	return mounts
}

// Breaking returns the mounts that find nothing on a node of the given runtime. An agent
// that also mounts that runtime's own socket only lists the others as options.
func Breaking(mounts []Mount, runtime Runtime) []Mount {
	if slices.ContainsFunc(mounts, func(m Mount) bool { return m.Runtime == runtime }) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(mounts), func(m Mount) bool { return m.Runtime == "" })
}
