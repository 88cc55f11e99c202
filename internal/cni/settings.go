package cni

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
)

const (
	ciliumConfig  = "cilium-config"
	flannelConfig = "kube-flannel-cfg"
)

// product is empty for a CNI that is not known, or not installed.
type product string

const (
	vpcCNI  product = "the VPC CNI"
	cilium  product = "Cilium"
	flannel product = "flannel"
	calico  product = "Calico"
)

// settings is what a CNI does. Those of an unknown product say nothing.
type settings struct {
	product product
	// key names its DaemonSet.
	key string
	// vpcAddresses is false for a CNI with a range of its own.
	vpcAddresses bool

	snat, hostPorts, prefixDelegation, customNetworking, podSecurityGroups, enforcesPolicies, ipv6 bool
}

func (s settings) hasOwnRange() bool { return s.product != "" && !s.vpcAddresses }

// readSettings knows a product by the name of its agent's container, which charts and mirrors keep.
func readSettings(ctx context.Context, client *kube.Client, set *appsv1.DaemonSet) (found settings, err error) {
	pod := set.Spec.Template.Spec
	config := func(name string) (map[string]string, bool) {
		read, failure := client.CoreV1().ConfigMaps(set.Namespace).Get(ctx, name, metav1.GetOptions{})
		err = kube.IgnoreNotFound("read ConfigMap "+set.Namespace+"/"+name, failure)
		if failure != nil {
			return nil, false
		}
		return read.Data, true
	}
	for _, agent := range pod.Containers {
		switch agent.Name {
		case "aws-node":
			found = ofVPCCNI(agent, pod)
		case "calico-node":
			found = ofCalico(agent)
		case "cilium-agent":
			if data, exists := config(ciliumConfig); exists {
				found = ofCilium(data)
			}
		case "kube-flannel":
			if data, exists := config(flannelConfig); exists {
				found = ofFlannel(agent, pod, data)
			}
		}
	}
	found.key = kube.Key(set)
	return found, err
}

func ofVPCCNI(agent corev1.Container, pod corev1.PodSpec) settings {
	on := func(name string) bool { // one that comes from elsewhere may be
		return isTrue(envOf(agent, name)) || slices.ContainsFunc(agent.Env, func(v corev1.EnvVar) bool { return v.Name == name && v.ValueFrom != nil })
	}
	return settings{
		product: vpcCNI, vpcAddresses: true, hostPorts: true,
		snat:              !isTrue(envOf(agent, "AWS_VPC_K8S_CNI_EXTERNALSNAT")),
		ipv6:              on("ENABLE_IPv6"),
		prefixDelegation:  on("ENABLE_PREFIX_DELEGATION"),
		customNetworking:  on("AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG"),
		podSecurityGroups: on("ENABLE_POD_ENI"),
		enforcesPolicies:  slices.ContainsFunc(pod.Containers, func(c corev1.Container) bool { return hasFlag(c, "enable-network-policy") }),
	}
}

// ofCilium takes the agent's own default where a key is missing.
func ofCilium(data map[string]string) settings {
	value := func(key, unset string) string { return cmp.Or(strings.ToLower(strings.TrimSpace(data[key])), unset) }
	isSet := func(key string) bool { return value(key, "") != "" }
	return settings{
		product:      cilium,
		vpcAddresses: value("ipam", "") == "eni",
		ipv6:         isTrue(value("enable-ipv6", "")),
		snat:         isTrue(value("enable-ipv4-masquerade", "true")),
		hostPorts: slices.Contains([]string{"true", "strict"}, value("kube-proxy-replacement", "")) ||
			isTrue(value("enable-host-port", "")) || value("cni-chaining-mode", "") == "portmap",
		prefixDelegation: isTrue(value("aws-enable-prefix-delegation", "")) && !isTrue(value("eni-disable-prefix-delegation", "")),
		customNetworking: slices.ContainsFunc([]string{"eni-subnet-ids", "eni-subnet-tags", "subnet-ids-filter", "subnet-tags-filter", "read-cni-conf"}, isSet),
		enforcesPolicies: value("enable-policy", "default") != "never" && isTrue(value("enable-k8s-networkpolicy", "true")) &&
			!isTrue(value("policy-audit-mode", "")),
	}
}

func ofFlannel(agent corev1.Container, pod corev1.PodSpec, data map[string]string) settings {
	return settings{
		product:          flannel,
		ipv6:             strings.Contains(data["net-conf.json"], "IPv6Network"),
		snat:             hasFlag(agent, "ip-masq") || isTrue(envOf(agent, "FLANNELD_IP_MASQ")),
		hostPorts:        strings.Contains(data["cni-conf.json"], `"portmap"`),
		enforcesPolicies: slices.ContainsFunc(pod.Containers, func(c corev1.Container) bool { return c.Name == "kube-network-policies" }),
	}
}

// ofCalico is for a Calico that gives pods their addresses, with the default pool and plugins. Beside another CNI it is not known.
func ofCalico(agent corev1.Container) settings {
	if lacksNetwork(agent) {
		return settings{}
	}
	return settings{
		product: calico, hostPorts: true, enforcesPolicies: true,
		ipv6: isTrue(envOf(agent, "FELIX_IPV6SUPPORT")),
		snat: isTrue(cmp.Or(envOf(agent, "CALICO_IPV4POOL_NAT_OUTGOING"), "true")),
	}
}

func lacksNetwork(calicoAgent corev1.Container) bool {
	return strings.EqualFold(envOf(calicoAgent, "CALICO_NETWORKING_BACKEND"), "none")
}

// onlyEnforcesPolicies reports a Calico that runs beside another CNI. It knows only that one's interfaces.
func onlyEnforcesPolicies(set *appsv1.DaemonSet) bool {
	return set.Status.DesiredNumberScheduled > 0 && slices.ContainsFunc(set.Spec.Template.Spec.Containers, func(agent corev1.Container) bool {
		return agent.Name == "calico-node" && lacksNetwork(agent)
	})
}

func isTrue(text string) bool {
	on, _ := strconv.ParseBool(strings.TrimSpace(text))
	return on
}

// envOf gives the last of several, as the kubelet does.
func envOf(container corev1.Container, name string) (value string) {
	for _, variable := range container.Env {
		if variable.Name == name {
			value = variable.Value
		}
	}
	return value
}

func hasFlag(container corev1.Container, name string) bool {
	return slices.ContainsFunc(slices.Concat(container.Command, container.Args), func(word string) bool {
		flag, value, hasValue := strings.Cut(strings.TrimLeft(word, "-"), "=")
		return flag == name && (!hasValue || isTrue(value))
	})
}
