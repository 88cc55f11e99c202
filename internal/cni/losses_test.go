package cni

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

func awsNode(env ...string) settings {
	var agent corev1.Container
	for _, name := range env {
		agent.Env = append(agent.Env, corev1.EnvVar{Name: name, Value: " True"})
	}
	return ofVPCCNI(agent, corev1.PodSpec{})
}

// ciliumWith is in ENI mode as the chart has it, but for these keys and values.
func ciliumWith(pairs ...string) settings {
	data := map[string]string{"ipam": "eni", "enable-ipv4-masquerade": "false", "kube-proxy-replacement": "false"}
	for i := 0; i < len(pairs); i += 2 {
		data[pairs[i]] = pairs[i+1]
	}
	return ofCilium(data)
}

func TestWhatASwitchLoses(t *testing.T) {
	const masquerade, noSNAT = "enable-ipv4-masquerade", "AWS_VPC_K8S_CNI_EXTERNALSNAT"
	one, plain := []string{"shop/web"}, awsNode(noSNAT)
	overlay := ciliumWith("ipam", "cluster-pool", masquerade, "true")
	withFlannel := ofFlannel(corev1.Container{Args: []string{"--ip-masq"}}, corev1.PodSpec{}, map[string]string{"cni-conf.json": `{"type": "portmap"}`})
	enforcing := ofVPCCNI(corev1.Container{}, corev1.PodSpec{Containers: []corev1.Container{{Args: []string{"--enable-network-policy=true"}}}})
	dormant := ofVPCCNI(corev1.Container{}, corev1.PodSpec{Containers: []corev1.Container{{Args: []string{"--enable-network-policy=false"}}}})
	fromConfigMap := ofVPCCNI(corev1.Container{Env: []corev1.EnvVar{{Name: "ENABLE_PREFIX_DELEGATION", ValueFrom: &corev1.EnvVarSource{}}}}, corev1.PodSpec{})
	lenient := ciliumWith(masquerade, "true", "enable-policy", "Never")
	for name, test := range map[string]struct {
		from, to          settings
		used              use
		certain, possible []Loss
	}{
		"the chart's defaults":      {from: awsNode(), to: ciliumWith(), certain: []Loss{SNAT}},
		"with masquerading":         {from: awsNode(), to: ciliumWith(masquerade, "true")},
		"behind a NAT gateway":      {from: plain, to: ciliumWith()},
		"a host port":               {from: plain, to: ciliumWith(), used: use{hostPortPods: one}, certain: []Loss{HostPorts}},
		"with portmap":              {from: plain, to: ciliumWith("cni-chaining-mode", "portmap"), used: use{hostPortPods: one}},
		"without kube-proxy":        {from: plain, to: ciliumWith("kube-proxy-replacement", "true"), used: use{hostPortPods: one}},
		"prefixes":                  {from: awsNode(noSNAT, "ENABLE_PREFIX_DELEGATION"), to: ciliumWith(), certain: []Loss{PrefixDelegation}},
		"prefixes on both sides":    {from: awsNode(noSNAT, "ENABLE_PREFIX_DELEGATION"), to: ciliumWith("aws-enable-prefix-delegation", "true")},
		"an overlay needs none":     {from: awsNode("ENABLE_PREFIX_DELEGATION"), to: overlay, certain: []Loss{PodRoutes}},
		"ENIConfigs":                {from: awsNode(noSNAT, "AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG"), to: ciliumWith(), certain: []Loss{CustomNetworking}},
		"subnets on both sides":     {from: awsNode(noSNAT, "AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG"), to: ciliumWith("eni-subnet-tags", "pods=yes")},
		"security groups, not used": {from: awsNode(noSNAT, "ENABLE_POD_ENI"), to: ciliumWith()},
		"security groups": {
			from: awsNode(noSNAT, "ENABLE_POD_ENI"), to: ciliumWith(), used: use{securityGroupPods: one}, certain: []Loss{PodSecurityGroups},
		},
		"a webhook in the VPC":       {from: plain, to: ciliumWith(), used: use{calledServices: one}},
		"a webhook on an overlay":    {from: plain, to: overlay, used: use{calledServices: one}, certain: []Loss{PodRoutes, Webhooks}},
		"dormant policies":           {from: dormant, to: ciliumWith(masquerade, "true"), used: use{policies: one}, certain: []Loss{NetworkPolicies}},
		"they stay dormant":          {from: dormant, to: lenient, used: use{policies: one}},
		"policies end":               {from: enforcing, to: lenient, used: use{policies: one}, certain: []Loss{NetworkPolicies}},
		"old pods lack identities":   {from: enforcing, to: ciliumWith(masquerade, "true"), used: use{policies: one}, certain: []Loss{NetworkPolicies}},
		"flannel to Calico":          {from: withFlannel, to: ofCalico(corev1.Container{}), used: use{policies: one}, certain: []Loss{PodRoutes, NetworkPolicies}},
		"flannel to anything":        {from: withFlannel, certain: []Loss{PodRoutes}, possible: []Loss{SNAT}},
		"not installed yet":          {from: awsNode(), used: use{hostPortPods: one}, possible: []Loss{SNAT, HostPorts}},
		"neither is known":           {used: use{hostPortPods: one, policies: one, calledServices: one}, possible: []Loss{PodRoutes}},
		"IPv6":                       {from: awsNode(noSNAT, "ENABLE_IPv6"), to: ciliumWith(), certain: []Loss{IPv6}},
		"a setting from a ConfigMap": {from: fromConfigMap, to: ciliumWith(masquerade, "true"), certain: []Loss{PrefixDelegation}},
	} {
		found := map[bool][]Loss{}
		for _, loss := range compare(test.from, test.to, test.used) {
			found[loss.certain] = append(found[loss.certain], loss.name)
		}
		require.Equal(t, test.certain, found[true], name)
		require.Equal(t, test.possible, found[false], name)
	}
}
