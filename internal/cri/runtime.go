// Package cri knows container runtimes: their names, versions and sockets.
package cri

import (
	"fmt"
	"strings"
)

// Runtime is a container runtime as a node reports it, without the version.
type Runtime string

// The runtimes that the provider can place a DaemonSet on.
const (
	Docker     Runtime = "docker"
	Containerd Runtime = "containerd"
	CRIO       Runtime = "cri-o"
)

// Runtimes lists them in a fixed order.
var Runtimes = []Runtime{Docker, Containerd, CRIO}

// ParseRuntime reads a runtime's name as people write it.
func ParseRuntime(name string) (Runtime, error) {
	switch strings.ToLower(strings.TrimSpace(name)) {
	case "docker":
		return Docker, nil
	case "containerd":
		return Containerd, nil
	case "cri-o", "crio":
		return CRIO, nil
	}
	return "", fmt.Errorf("%q is not a known container runtime; use docker, containerd or cri-o", name)
}

// Reported splits a node's containerRuntimeVersion, such as docker://20.10.24.
// The runtime is empty when the node reports none, or one that is not known.
func Reported(containerRuntimeVersion string) (runtime Runtime, version string) {
	name, version, _ := strings.Cut(containerRuntimeVersion, "://")
	runtime, err := ParseRuntime(name)
	if err != nil {
		return "", version
	}
	return runtime, version
}
