package daemonset

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// socketVolumes returns the volumes that hold the one CRI socket that the pods need. An agent
// that mounts several different ones is listing options, and has none to change.
func (f *Family) socketVolumes() []string {
	pod := &f.Original.Spec.Template.Spec
	var names, paths []string
	for _, volume := range pod.Volumes {
		if volume.HostPath == nil {
			continue
		}
		kind, _ := cri.Classify(volume.HostPath.Path)
		if kind == cri.CRISocket || (kind == "" && (slices.Contains(f.record.Volumes, volume.Name) || mountedAsSocket(pod, volume))) {
			names, paths = append(names, volume.Name), append(paths, volume.HostPath.Path)
		}
	}
	if slices.ContainsFunc(paths, func(other string) bool { return !cri.SamePath(other, paths[0]) }) {
		return nil
	}
	return names
}

// mountedAsSocket recognises a socket at a custom host path by where the container expects it.
func mountedAsSocket(pod *corev1.PodSpec, volume corev1.Volume) bool {
	if path.Ext(volume.HostPath.Path) != ".sock" || path.Base(path.Dir(volume.HostPath.Path)) == "host-containerd" {
		return false
	}
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		for _, mount := range container.VolumeMounts {
			kind, _ := cri.Classify(mount.MountPath)
			if mount.Name == volume.Name && (kind == cri.CRISocket || cri.SamePath(mount.MountPath, "/run/cri.sock")) {
				return true
			}
		}
	}
	return false
}

// SocketOf returns the host path of the CRI socket in one of the family's templates or pods, or "".
func (f *Family) SocketOf(pod *corev1.PodSpec) string { return socketIn(pod, f.socketVolumes()) }

func socketIn(pod *corev1.PodSpec, volumes []string) string {
	for _, volume := range pod.Volumes {
		if volume.HostPath != nil && slices.Contains(volumes, volume.Name) {
			return volume.HostPath.Path
		}
	}
	return ""
}

// Socket is the original's.
func (f *Family) Socket() string { return f.SocketOf(&f.Original.Spec.Template.Spec) }

// repoint changes only the host side. The type keeps a wrong path from becoming a directory on the host.
func repoint(pod *corev1.PodSpec, volumes []string, socket string) {
	for _, volume := range pod.Volumes {
		if slices.Contains(volumes, volume.Name) && volume.HostPath != nil {
			*volume.HostPath = corev1.HostPathVolumeSource{Path: socket, Type: new(corev1.HostPathSocket)}
		}
	}
}

// found adds the original's socket to those that the DaemonSet came with, unless an override put it there.
func (f *Family) found() map[cri.Runtime]string {
	found := map[cri.Runtime]string{}
	if _, runtime := cri.Classify(f.Socket()); runtime != "" && !cri.SamePath(f.Socket(), f.record.Sockets[runtime]) {
		found[runtime] = f.Socket()
	}
	maps.Copy(found, f.record.Found)
	return found
}

// DefaultSockets gives each runtime's socket where no override is set: the one that the
// DaemonSet came with, else the stock one.
func (f *Family) DefaultSockets() map[cri.Runtime]string {
	sockets := f.found()
	for _, runtime := range cri.Runtimes {
		sockets[runtime] = cmp.Or(sockets[runtime], runtime.DefaultSocket())
	}
	return sockets
}

// Resolve returns the path that a volume now at current has once it serves runtime.
func (s Spec) Resolve(runtime cri.Runtime, current string, defaults map[cri.Runtime]string) string {
	socket := cmp.Or(s.Sockets[runtime], defaults[runtime])
	if current == "" || runtime == "" || cri.SamePath(socket, current) {
		return current
	}
	return socket
}

// guesses finds the cases in which a default socket would be a guess.
func (f *Family) guesses(spec Spec, nodes []*corev1.Node) wait.Problems {
	socket := f.Socket()
	explained := slices.ContainsFunc(slices.Concat(slices.Collect(maps.Values(spec.Sockets)), slices.Collect(maps.Values(f.record.Sockets))),
		func(override string) bool { return cri.SamePath(override, socket) })
	if _, runtime := cri.Classify(socket); runtime == "" && !explained {
		return wait.Problems{f.problem("mounts "+socket+", whose runtime cannot be told from its name",
			fmt.Sprintf("Name it in sockets, as in sockets = { containerd = %q }.", socket))}
	}
	if spec.Sockets[cri.Containerd] != "" {
		return nil
	}
	assumed := f.DefaultSockets()[cri.Containerd]
	for _, node := range nodes {
		if distribution, socket := cri.DistributionSocket(node); socket != "" && !cri.SamePath(socket, assumed) && f.fit.selects(node) {
			return wait.Problems{{
				Object: "Node " + node.Name, Cause: fmt.Sprintf("runs %s, whose containerd is not at %s", distribution, assumed),
				Remedy: fmt.Sprintf("Set sockets = { containerd = %q }. One DaemonSet has one socket for each runtime.", socket),
			}}
		}
	}
	return nil
}

// untouchedMounts describes the mounts that a change of runtime leaves as they are.
func (f *Family) untouchedMounts(runtime cri.Runtime) wait.Problems {
	var notes wait.Problems
	mounts, own := cri.Mounts(&f.Original.Spec.Template.Spec), f.socketVolumes()
	for _, mount := range mounts {
		switch {
		case slices.Contains(own, mount.Volume):
		case mount.Kind == cri.DockerEngine:
			notes = append(notes, f.problem("mounts "+mount.HostPath+", Docker's own API, which no other runtime serves; it is left as it is",
				"Move to a release that does not need Docker before its nodes leave Docker."))
		case mount.Kind == cri.Directory:
			notes = append(notes, f.problem("mounts the directory "+mount.HostPath+"; it is left as it is",
				fmt.Sprintf("If the containers look for a socket in a directory, check that they find %s's.", runtime)))
		default:
			notes = append(notes, f.problem("mounts "+mount.HostPath+" as one of several optional sockets; it is left as it is", ""))
		}
	}
	return notes
}
