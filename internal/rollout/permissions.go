package rollout

import (
	"cmp"
	"context"
	"slices"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/balancer"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/history"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// ReadRules are what a plan of this roll needs of Kubernetes.
func (r *Rollout) ReadRules() []kube.Rule {
	procedure := r.By.Procedure()
	rules := []kube.Rule{
		kube.Allow("", "nodes", "get", "list"),
		kube.Allow("", "pods", "list"),
		kube.Allow("", "persistentvolumes", "list"),
		kube.Allow("", "persistentvolumeclaims", "list"),
		kube.Allow("", "namespaces", "list"),
		kube.Allow("", "configmaps", "get").InSystem(record.ConfigMap),
		kube.Allow("coordination.k8s.io", "leases", "get").InSystem(kube.Name),
		kube.Allow("policy", "poddisruptionbudgets", "list"),
	}
	if procedure.Drains() {
		rules = append(rules, kube.Allow("", "services", "list"), kube.Allow("", "resourcequotas", "list"), kube.Allow("batch", "jobs", "list"),
			kube.Allow("apps", "daemonsets", "list"), kube.Allow("apps", "deployments", "list"), kube.Allow("apps", "statefulsets", "list"),
			kube.Allow(balancer.Bindings.Group, balancer.Bindings.Resource, "list"), kube.Allow("", "configmaps", "get").InSystem(history.ConfigMap))
	}
	if len(r.DaemonSets()) > 0 {
		rules = append(rules, kube.Allow("apps", "daemonsets", "get", "list"), kube.Allow("apps", "controllerrevisions", "list"))
	}
	return append(rules, procedure.Reads...)
}

// ApplyRules are all that a run needs of Kubernetes.
func (r *Rollout) ApplyRules() []kube.Rule {
	procedure := r.By.Procedure()
	rules := slices.Concat(r.ReadRules(), procedure.Writes, kube.LeaseRules(), []kube.Rule{
		kube.Allow("", "nodes", "patch", "watch"),
		kube.Allow("", "pods", "watch"),
		kube.Allow("", "persistentvolumes", "watch"),
		kube.Allow("policy", "poddisruptionbudgets", "watch"),
	})
	if !procedure.Drains() {
		return rules
	}
	rules = append(rules, kube.RecordRules(record.ConfigMap)...)
	rules = append(rules, kube.Allow("", "configmaps", "update").InSystem(history.ConfigMap))
	rules = append(rules, kube.Allow("apps", "daemonsets", "get"), kube.Allow("apps", "controllerrevisions", "list")) // for a stale pod that fails
	for _, s := range slices.Concat(procedure.Steps, procedure.SurgeSteps) {
		rules = append(rules, s.Rules...)
	}
	if r.Drain.DeletesLocalVolumes() {
		rules = append(rules, kube.Allow("", "persistentvolumeclaims", "delete"))
	}
	return append(rules, probeRules(r.Gates)...)
}

func probeRules(definitions []gate.Definition) (rules []kube.Rule) {
	_, namespaces := gate.ProbesIn(definitions)
	for _, namespace := range namespaces {
		rules = append(rules, kube.Rule{Group: "batch", Resource: "jobs", Verbs: []string{"create", "list", "delete"}, Namespace: namespace})
	}
	return rules
}

// lacksAtPlan names every permission that the roll needs, and that this user can be expected to have.
func (r *Rollout) lacksAtPlan(ctx context.Context, client *kube.Client, network networkChange) (wait.Problems, error) {
	inCluster, err := client.LacksAtPlan(ctx, append(r.ReadRules(), network.readRules()...), append(r.ApplyRules(), network.applyRules()...))
	if err != nil {
		return nil, err
	}
	outside, err := r.By.Lacks(ctx)
	return append(inCluster, outside...), err
}

// RequirePermissions refuses a run that could only get half-way.
func (r *Rollout) RequirePermissions(ctx context.Context, client *kube.Client, further ...kube.Rule) error {
	inCluster, err := client.Lacks(ctx, append(r.ApplyRules(), further...)...)
	if err != nil {
		return err
	}
	outside, err := r.By.Lacks(ctx)
	return cmp.Or(kube.RefuseWithout(slices.Concat(inCluster, outside)), err)
}
