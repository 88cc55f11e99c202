// Package hook runs a container against the host: through a DaemonSet on the nodes of a
// cluster, or through a systemd unit before the kubelet starts.
package hook

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
)

const (
	// Label carries the hook's name on its DaemonSet and its pods.
	Label = "kubecycle.io/hook"
	// Container is the init container that runs the hook.
	Container = "hook"

	// revisionAnnotation says which version of the hook a pod runs.
	revisionAnnotation = "kubecycle.io/hook-revision"
	// holderAnnotation says which resource may delete the DaemonSet.
	holderAnnotation = "kubecycle.io/hook-holder"
	// heldScheduler does not exist, so a pod that names it keeps its node's place and never runs.
	heldScheduler = "kubecycle-hook-held"

	prefix = "kubecycle-hook-"
	// MaxNameLength keeps the DaemonSet's name, and the names of its pods, within 63 characters.
	MaxNameLength = 40
)

// Hook is a container to run once on every selected node, and again after a reboot.
type Hook struct {
	Namespace string
	Name      string

	Image string
	// Command replaces the image's ENTRYPOINT and CMD, unless it is empty.
	Command            []string
	Environment        map[string]string
	EnvironmentSecrets []string
	Triggers           map[string]string

	// A change to these runs the hook again nowhere.
	NodeSelector  map[string]string
	PauseImage    string
	PullSecrets   []string
	PriorityClass string
}

// daemonSetName is the name of the DaemonSet that carries the hook.
func (h Hook) daemonSetName() string { return prefix + h.Name }

// Ref names the DaemonSet, whose pod is Ready only once the hook has succeeded on its node.
func (h Hook) Ref() string { return h.key() + "@" + h.revision() }

func (h Hook) key() string    { return h.Namespace + "/" + h.daemonSetName() }
func (h Hook) object() string { return "DaemonSet " + h.key() }

func (h Hook) revision() string {
	encoded, _ := json.Marshal(struct { // strings always encode, and keys come sorted
		Image                 string
		Command, Secrets      []string          `json:",omitempty"`
		Environment, Triggers map[string]string `json:",omitempty"`
	}{h.Image, h.Command, h.EnvironmentSecrets, h.Environment, h.Triggers})
	sum := sha256.Sum256(encoded)
	return fmt.Sprintf("%x", sum[:5])
}

// forceBus makes systemctl use D-Bus. It refuses systemd's own socket from another PID namespace.
const forceBus = "SYSTEMCTL_FORCE_BUS"

// inContainer is the environment that a hook's container gets.
func inContainer(environment map[string]string) map[string]string {
	all := map[string]string{forceBus: "1"}
	maps.Copy(all, environment)
	return all
}

// unescapeDollars is the reverse of kube.Literal.
var unescapeDollars = strings.NewReplacer("$$", "$").Replace

// template runs the hook as an init container, so that what stays behind has no privilege.
func (h Hook) template() corev1.PodTemplateSpec {
	container := corev1.Container{
		Name: Container, Image: h.Image,
		SecurityContext:          &corev1.SecurityContext{Privileged: new(true), RunAsUser: new(int64(0))},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		VolumeMounts: []corev1.VolumeMount{
			{Name: "rootfs", MountPath: "/rootfs", MountPropagation: new(corev1.MountPropagationHostToContainer)},
			{Name: "systemd", MountPath: "/run/systemd"},
			{Name: "dbus", MountPath: "/var/run/dbus"},
		},
	}
	for _, word := range h.Command {
		container.Command = append(container.Command, kube.Literal(word))
	}
	environment := inContainer(h.Environment)
	for _, name := range slices.Sorted(maps.Keys(environment)) {
		container.Env = append(container.Env, corev1.EnvVar{Name: name, Value: kube.Literal(environment[name])})
	}
	for _, name := range h.EnvironmentSecrets {
		container.EnvFrom = append(container.EnvFrom, corev1.EnvFromSource{
			SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}},
		})
	}
	spec := corev1.PodSpec{
		HostNetwork: true, DNSPolicy: corev1.DNSDefault, NodeSelector: h.NodeSelector, PriorityClassName: h.PriorityClass,
		AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false),
		// Under Docker the pod's sandbox is privileged too, and stays. As this user it holds no capability.
		SecurityContext: &corev1.PodSecurityContext{RunAsUser: new(int64(65535))},
		Tolerations:     []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
		Affinity: &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{
				{Key: corev1.LabelOSStable, Operator: corev1.NodeSelectorOpIn, Values: []string{"linux"}},
				{Key: kube.ComputeTypeLabel, Operator: corev1.NodeSelectorOpNotIn, Values: []string{"fargate", "auto"}},
			}}},
		}}},
		InitContainers: []corev1.Container{container},
		Containers: []corev1.Container{{
			Name: "pause", Image: h.PauseImage,
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
				corev1.ResourceCPU: resource.MustParse("1m"), corev1.ResourceMemory: resource.MustParse("4Mi"),
			}},
			SecurityContext: &corev1.SecurityContext{
				RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
				Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			},
		}},
		Volumes: []corev1.Volume{
			hostDirectory("rootfs", "/", corev1.HostPathDirectory),
			hostDirectory("systemd", "/run/systemd", corev1.HostPathUnset),
			hostDirectory("dbus", "/var/run/dbus", corev1.HostPathUnset),
		},
	}
	for _, name := range h.PullSecrets {
		spec.ImagePullSecrets = append(spec.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{Label: h.Name}, Annotations: map[string]string{revisionAnnotation: h.revision()}},
		Spec:       spec,
	}
}

// heldTemplate gives each node a pod that waits. A DaemonSet starts on all of its new nodes
// at once, whatever its update strategy, and only a pod that is already there stops it.
func (h Hook) heldTemplate() corev1.PodTemplateSpec {
	template := h.template()
	template.Spec.SchedulerName, template.Annotations[revisionAnnotation] = heldScheduler, "held"
	return template
}

func hostDirectory(name, path string, kind corev1.HostPathType) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path, Type: &kind}}}
}

// installedIn reads a hook back from its DaemonSet. Triggers show only in the revision.
func (h Hook) installedIn(set *appsv1.DaemonSet) Hook {
	spec := set.Spec.Template.Spec
	found := Hook{
		Namespace: h.Namespace, Name: h.Name, Environment: map[string]string{},
		NodeSelector: spec.NodeSelector, PriorityClass: spec.PriorityClassName, PauseImage: spec.Containers[0].Image,
	}
	for _, secret := range spec.ImagePullSecrets {
		found.PullSecrets = append(found.PullSecrets, secret.Name)
	}
	for _, container := range spec.InitContainers {
		if container.Name != Container {
			continue
		}
		found.Image = container.Image
		for _, word := range slices.Concat(container.Command, container.Args) {
			found.Command = append(found.Command, unescapeDollars(word))
		}
		for _, variable := range container.Env {
			if _, given := h.Environment[forceBus]; given || variable.Name != forceBus {
				found.Environment[variable.Name] = unescapeDollars(variable.Value)
			}
		}
		for _, source := range container.EnvFrom {
			if source.SecretRef != nil {
				found.EnvironmentSecrets = append(found.EnvironmentSecrets, source.SecretRef.Name)
			}
		}
	}
	return found
}
