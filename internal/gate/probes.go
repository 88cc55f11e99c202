package gate

import (
	"context"
	"slices"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/check"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// staysOnNode is why a revert may not cure a node that was renewed in place.
const staysOnNode = "A CNI leaves devices, routes and rules on its node, and a pod that restarts may keep them, even after a revert. " +
	"If the CNI's settings are right, replace the node, or reboot it. "

// probeAllowed finds a check that could never run before a replacement is launched for it. A plan cannot ask.
func probeAllowed(name string) Gate {
	return userGate(name, BeforeStart, func(c check.Check) Check {
		var allowed, rehearsed bool
		run := &check.Run{Check: c}
		return func(ctx context.Context, cluster Cluster, subject Subject) (wait.Problems, error) {
			if cluster.Probes == nil {
				return nil, nil
			}
			if !allowed {
				result, err := cluster.Probes.MayCreate(ctx, c)
				if allowed = err == nil && len(result.Problems) == 0; !allowed {
					return outcomeOf(result, err)
				}
			}
			if rehearsed || c.PodNetwork == nil || subject.Peers == nil {
				return nil, nil
			}
			result, err := run.Rehearse(ctx, cluster.Probes, subject.Peers())
			rehearsed = err == nil && len(result.Problems) == 0
			return outcomeOf(result, err)
		}
	})
}

func probe(name string) Gate {
	return userGate(name, Probe, func(c check.Check) Check {
		run := &check.Run{Check: c}
		return func(ctx context.Context, cluster Cluster, subject Subject) (wait.Problems, error) {
			result, err := run.On(ctx, cluster.Probes, subject.Node, check.Peers{Nodes: subject.Peers(), MayLack: subject.GoesBack})
			for i, problem := range result.Problems {
				if subject.InPlace && problem.Code == check.NetworkFailed {
					result.Problems[i].Remedy = staysOnNode + problem.Remedy
				}
			}
			return outcomeOf(result, err)
		}
	})
}

// DefaultNetwork is the pod_network check of a roll that declares none.
func DefaultNetwork() Definition { return UserCheck(check.DefaultNetwork()) }

// ChecksNetwork reports a pod_network check.
func (d Definition) ChecksNetwork() bool { return d.Name == podNetworkGate }

// ProbesIn returns the definitions of checks that run pods, and the namespaces that they run them in.
func ProbesIn(definitions []Definition) (probes []Definition, namespaces []string) {
	for _, definition := range definitions {
		if definition.Name != jobGate && definition.Name != podNetworkGate {
			continue
		}
		probes = append(probes, definition)
		if c, ok := userCheckIn(definition); ok && !slices.Contains(namespaces, c.Namespace()) {
			namespaces = append(namespaces, c.Namespace())
		}
	}
	return probes, namespaces
}
