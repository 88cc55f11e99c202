package gate

import (
	"context"
	"slices"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/check"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// probeAllowed finds a check that could never run before a replacement is launched for it. A plan cannot ask.
func probeAllowed(name string) Gate {
	return userGate(name, BeforeStart, func(c check.Check) Check {
		allowed := false
		return func(ctx context.Context, cluster Cluster, _ Subject) (wait.Problems, error) {
			if allowed || cluster.Probes == nil {
				return nil, nil
			}
			result, err := cluster.Probes.Rehearse(ctx, c)
			allowed = err == nil && len(result.Problems) == 0
			return outcomeOf(result, err)
		}
	})
}

func probe(name string) Gate {
	return userGate(name, Probe, func(c check.Check) Check {
		run := &check.Run{Check: c}
		return func(ctx context.Context, cluster Cluster, subject Subject) (wait.Problems, error) {
			return outcomeOf(run.On(ctx, cluster.Probes, subject.Node, subject.Peers))
		}
	})
}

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
