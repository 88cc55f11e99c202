package balancer

import (
	"context"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Registration is one instance in one set.
type Registration struct {
	Set
	Target
	// Targets holds all of the set's.
	Targets map[string]Target

	services []*corev1.Service
}

// InstanceOf goes by a node's provider id.
func InstanceOf(node *corev1.Node) string { return path.Base(node.Spec.ProviderID) }

// Registrations returns one for each of the NodeSets that can be read, also where the instance is not registered.
func (v View) Registrations(ctx context.Context, instance string) ([]Registration, error) {
	if v.API == nil {
		return nil, nil
	}
	sets, err := v.NodeSets(ctx)
	if err != nil {
		return nil, err
	}
	return v.registrationsIn(ctx, sets, instance)
}

// OwnRegistrations is Registrations for the sets that the instance's group fills.
func (v View) OwnRegistrations(ctx context.Context, instance string) ([]Registration, error) {
	sets, err := v.ownSets(ctx)
	if err != nil || len(sets) == 0 {
		return nil, err
	}
	return v.registrationsIn(ctx, sets, instance)
}

func (v View) registrationsIn(ctx context.Context, sets []Set, instance string) ([]Registration, error) {
	services, err := v.Services(ctx)
	if err != nil {
		return nil, err
	}
	var found []Registration
	for _, set := range slices.DeleteFunc(sets, func(set Set) bool { return !v.reads(set) || v.ignores(set) }) {
		targets, err := v.Targets(ctx, set)
		if err != nil {
			return nil, err
		}
		found = append(found, Registration{Set: set, Target: targets[instance], Targets: targets, services: services})
	}
	return found, nil
}

// IsOwn reports a set that the instance's group fills. That drops an instance only as it terminates it.
func (r Registration) IsOwn() bool { return r.Service == nil }

// IsHealthy reports an instance that gets requests.
func (r Registration) IsHealthy() bool { return r.State == healthy }

// IsDraining reports an instance that gets no new requests, and goes by itself once the deregistration delay is over.
func (r Registration) IsDraining() bool { return r.State == draining }

// Holds reports an instance that must not end yet.
func (r Registration) Holds() bool {
	return r.IsDraining() || !r.IsOwn() && r.State != "" && r.State != unused
}

// MayNeed reports a pod without which the instance may be no healthy target.
func (r Registration) MayNeed(pod *corev1.Pod) bool { return r.mayNeed(pod, r.Port, r.services) }

// Needs is MayNeed where a port shows it.
func (r Registration) Needs(pod *corev1.Pod) bool { return r.needs(pod, r.Port, r.services) }

// IsOnly reports an instance that gets all of the set's requests.
func (r Registration) IsOnly(instance string) bool {
	return r.IsHealthy() && len(r.HealthyBeside(instance)) == 0
}

// HealthyBeside returns the set's healthy instances but this one.
func (r Registration) HealthyBeside(instance string) (others []string) {
	for id, target := range r.Targets {
		if target.State == healthy && id != instance {
			others = append(others, id)
		}
	}
	return others
}

// Leaving says why an instance that has been told to leave its load balancers must not end yet.
func Leaving(node string, registrations []Registration) (problems wait.Problems) {
	for _, r := range registrations {
		switch {
		case r.IsDraining():
			problems = append(problems, wait.Problem{Code: Deregistering, Object: "Node " + node, Cause: "is draining from " + r.String()})
		case r.Holds():
			problems = append(problems, wait.Problem{
				Code: "still_a_target", Object: "Node " + node, Cause: "is still a target of " + r.String(),
				Remedy: "Check that the load balancer's controller runs, then apply again.",
			})
		}
	}
	return problems
}

// Deregistering is the code of a wait that ends by itself, so that no timeout runs meanwhile.
const Deregistering wait.Code = "target_deregistering"

func describe(target Target) string {
	switch {
	case target.State == "":
		return "it is not registered"
	case target.Reason == "":
		return "it is " + target.State
	}
	return "it is " + target.State + " (" + target.Reason + ")"
}
