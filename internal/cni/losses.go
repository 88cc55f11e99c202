package cni

import (
	"cmp"
	"fmt"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Loss is something that a switch can take away, by its name in ignore_safeguards.
type Loss string

// The losses.
const (
	PodRoutes         Loss = "pod_routes"
	SNAT              Loss = "snat"
	HostPorts         Loss = "host_ports"
	PrefixDelegation  Loss = "prefix_delegation"
	CustomNetworking  Loss = "custom_networking"
	PodSecurityGroups Loss = "pod_security_groups"
	NetworkPolicies   Loss = "network_policies"
	Webhooks          Loss = "webhooks"
	IPv6              Loss = "ipv6"
)

// AllLosses lists them.
func AllLosses() []Loss {
	return []Loss{PodRoutes, SNAT, HostPorts, PrefixDelegation, CustomNetworking, PodSecurityGroups, NetworkPolicies, Webhooks, IPv6}
}

// Losses are those of one switch.
type Losses []finding

type finding struct {
	name Loss
	// certain is false while the new CNI is not installed, or not known.
	certain       bool
	cause, remedy string
}

// Unless returns those that are certain, and that the user has not accepted.
func (all Losses) Unless(accepted func(Loss) bool) (problems wait.Problems) {
	for _, loss := range all {
		if loss.certain && !accepted(loss.name) {
			problems = append(problems, wait.Problem{
				Code: "cni_loss", Object: "The switch", Cause: loss.cause,
				Remedy: fmt.Sprintf("%s To go on regardless, add %q to ignore_safeguards.", loss.remedy, loss.name),
			})
		}
	}
	return problems
}

// Possible returns what the new CNI must keep, while its settings cannot be read.
func (all Losses) Possible(accepted func(Loss) bool) (problems wait.Problems) {
	for _, loss := range all {
		if !loss.certain && !accepted(loss.name) {
			problems = append(problems, wait.Problem{Code: "cni_loss", Object: "Unless the new CNI is set to keep it, the switch", Cause: loss.cause})
		}
	}
	return problems
}

// compare takes a new CNI that is not known to do nothing, so that all which the old one does is a possible loss.
func compare(from, to settings, used use) (losses Losses) {
	isKnown := to.product != ""
	add := func(name Loss, lost bool, cause, remedy string) {
		if lost {
			losses = append(losses, finding{name: name, certain: isKnown, cause: cause, remedy: remedy})
		}
	}
	// keep gives Cilium's chart values, where that is the new CNI.
	keep := func(values string) string {
		if to.product == cilium {
			return "Give Cilium's chart " + values + "."
		}
		return "Have " + to.key + " do the same."
	}
	if from.hasOwnRange() || to.hasOwnRange() {
		losses = append(losses, splitNetwork(from, to))
	}
	add(PodRoutes, from.product == "" && !isKnown, "loses the way between the pods of old and new nodes", "")
	add(IPv6, from.ipv6 && !to.ipv6, "loses the pods' IPv6 addresses", keep("ipv6.enabled = true"))
	add(SNAT, from.snat && !to.snat,
		"loses SNAT: traffic that leaves the cluster would keep the pod's address, which has no way to the internet from a public subnet",
		keep("enableIPv4Masquerade = true"))
	add(HostPorts, from.hostPorts && !to.hostPorts && len(used.hostPortPods) > 0,
		"loses the host ports of "+wait.Names(used.hostPortPods), keep(`kubeProxyReplacement = true, or cni.chainingMode = "portmap" if the nodes have that plugin`))
	add(PrefixDelegation, from.prefixDelegation && !to.prefixDelegation && !to.hasOwnRange(),
		"loses prefix delegation: a node would have fewer addresses than its kubelet admits pods", keep("eni.awsEnablePrefixDelegation = true"))
	add(CustomNetworking, from.customNetworking && !to.customNetworking && !to.hasOwnRange(),
		"loses custom networking: pods would take addresses from their node's subnet, and get its security groups",
		keep("the subnets and security groups of your ENIConfigs in eni.nodeSpec"))
	add(PodSecurityGroups, from.podSecurityGroups && !to.podSecurityGroups && len(used.securityGroupPods) > 0,
		"loses the security groups of "+wait.Names(used.securityGroupPods), "Only the VPC CNI has security groups for pods, so take those pods off them first.")
	add(Webhooks, from.vpcAddresses && !to.vpcAddresses && len(used.calledServices) > 0,
		"loses the EKS control plane's way to the pods of "+wait.Names(used.calledServices)+", which serve webhooks or APIs, and need addresses of the VPC",
		"Give those pods hostNetwork first.")
	cause, remedy := policyChange(from, to)
	add(NetworkPolicies, cause != "" && len(used.policies) > 0, cause+": "+wait.Names(used.policies), remedy)
	return losses
}

// splitNetwork is certain from one side alone. Nodes learn a range of that kind only from their own CNI.
func splitNetwork(from, to settings) finding {
	own := from
	if !from.hasOwnRange() {
		own = to
	}
	return finding{
		name: PodRoutes, certain: true,
		cause: fmt.Sprintf("splits the pod network: %s (%s) gives pods a range of its own, which the other CNI's nodes cannot reach unless your network routes it",
			own.key, own.product),
		remedy: "Between two overlays, follow the vendor's own migration, which runs both on every node.",
	}
}

// policyChange is empty where NetworkPolicies hold as before.
func policyChange(from, to settings) (cause, remedy string) {
	const later = `Give Cilium's chart policyEnforcementMode = "never" until the last old node is gone.`
	switch {
	case from.enforcesPolicies && to.product == cilium:
		return "cannot keep these NetworkPolicies enforced, since Cilium would drop what the pods of old nodes send",
			later + " The policies do not hold on its nodes until then, which only ignore_safeguards can accept."
	case from.enforcesPolicies && !to.enforcesPolicies:
		return "stops the enforcement of NetworkPolicies", "Have " + cmp.Or(to.key, "the new CNI") + " enforce them."
	case to.enforcesPolicies && to.product == cilium:
		return "has Cilium drop what the pods of old nodes send, under these NetworkPolicies", later
	case to.enforcesPolicies && !from.enforcesPolicies && from.product != "":
		return "begins to enforce NetworkPolicies that nothing has enforced so far", "Check that they allow all that runs, or delete them."
	}
	return "", ""
}
