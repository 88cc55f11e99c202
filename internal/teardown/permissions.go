package teardown

import (
	"context"
	"slices"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/sweep"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// emptying is what the drain of a whole cluster needs.
var emptying = []kube.Rule{
	kube.Allow("", "nodes", "get", "list", "patch"),
	kube.Allow("", "pods", "list", "delete"),
	kube.Allow("", "persistentvolumes", "list"),
	kube.Allow("storage.k8s.io", "volumeattachments", "list"),
}

// findingData and findingWebhooks are what the plan of that drain needs.
var findingData = []kube.Rule{
	kube.Allow("", "nodes", "list"),
	kube.Allow("", "pods", "list"),
	kube.Allow("", "persistentvolumes", "list"),
	kube.Allow("", "persistentvolumeclaims", "list"),
}

var findingWebhooks = []kube.Rule{
	kube.Allow("", "services", "list"),
	kube.Allow("admissionregistration.k8s.io", "validatingwebhookconfigurations", "list"),
	kube.Allow("admissionregistration.k8s.io", "mutatingwebhookconfigurations", "list"),
}

func onKinds(verb string, kinds ...kind) []kube.Rule {
	var rules []kube.Rule
	for _, k := range kinds {
		rules = append(rules, kube.Allow(k.group, k.resource, verb))
	}
	return rules
}

// readRules are what the preview of a whole cluster needs.
func readRules() []kube.Rule {
	kinds := append(slices.Clone(balancerKinds), nodePools, nodeClaims, nodeClasses)
	return slices.Concat(findingData, findingWebhooks, onKinds("list", kinds...), []kube.Rule{kube.Allow("apps", "daemonsets", "list")})
}

// writeRules are what the steps that have something to do need.
func writeRules(preview Preview, busy []Step) []kube.Rule {
	var rules []kube.Rule
	for _, step := range busy {
		rules = append(rules, stages[step].needs...)
	}
	if len(preview.findings.Of(sweep.Volumes)) > 0 {
		rules = append(rules, kube.Allow("", "persistentvolumeclaims", "delete"))
	}
	return rules
}

// check refuses, before the first change, a teardown that could only get half-way.
func (t Target) check(ctx context.Context, preview Preview, needs []kube.Rule) error {
	var missing wait.Problems
	var err error
	if t.Kube != nil {
		missing, err = t.Kube.Lacks(ctx, needs...)
	}
	if err == nil {
		err = slices.Concat(preview.Protections, preview.Blockers, missing).Err()
	}
	if err == nil {
		err = sweep.Rehearse(ctx, t.Cloud, preview.findings)
	}
	return t.cannotStart(err)
}

func (t Target) cannotStart(err error) error {
	if err == nil {
		return nil
	}
	return &wait.Failure{Summary: "Cannot start the teardown in " + t.Name, Err: err, Outcome: "This run changed nothing."}
}
