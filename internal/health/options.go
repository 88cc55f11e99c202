// Package health says what is wrong with a cluster's nodes, DaemonSets and critical pods. It makes no call and reads no clock.
package health

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
)

// Requirement is how well the cluster must be for a roll to go on. The zero value means NoWorse.
type Requirement string

// The requirements.
const (
	NoWorse Requirement = "no_worse"
	Healthy Requirement = "healthy"
	Off     Requirement = "off"
)

// Options are a resource's "health".
type Options struct {
	Require Requirement
	Ignore  Ignored
}

// Ignored holds the names of nodes, and the namespace/name of DaemonSets, other workloads and pods.
type Ignored []string

// Has reports a node's name, or a namespace/name.
func (i Ignored) Has(name string) bool { return slices.Contains(i, name) }

// HasPod goes by the pod and by its workload.
func (i Ignored) HasPod(pod *corev1.Pod) bool {
	return len(i) > 0 && (i.Has(kube.Key(pod)) || i.HasWorkload(drain.WorkloadOf(pod)))
}

// HasWorkload goes by its namespace/name.
func (i Ignored) HasWorkload(workload drain.Workload) bool {
	return i.Has(workload.Namespace + "/" + workload.Name)
}

func orIgnore(fix, name string) string {
	return fix + `, then apply again to continue. If it does not matter, add "` + name + `" to health.ignore.`
}
