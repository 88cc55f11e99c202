package kubectl

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/method/external"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
)

func (p plugin) check() *cobra.Command {
	var (
		selector string
		options  drain.Options
		output   format
	)
	command := &cobra.Command{
		Use:   "check [-l selector] [NODE...]",
		Short: "Show what would block a drain of some nodes or of all, go down or be lost. It only reads",
		Long: "Show what would block a drain of some nodes or of all, go down or be lost. It only reads.\n\n" +
			"The nodes are taken to be drained one at a time, and to come back or be replaced. It exits with 1 if it finds a blocker, and with 2 if it cannot tell.",
	}
	flags := command.Flags()
	flags.StringVarP(&selector, "selector", "l", "", "Check only the nodes that match this label selector")
	flags.BoolVar(&options.DeleteEmptyDirData, "delete-emptydir-data", false, "Take it that the data in emptyDir volumes may be lost")
	flags.BoolVar(&options.EvictUnmanagedPods, "force", false, "Take it that pods with no controller may be lost")
	startFirst := flags.Bool("start-replacements-first", true,
		"Take it that a Deployment's new pod starts before its old one goes, as in a roll. With false, it is evicted as by kubectl drain")
	output.addTo(command)
	command.RunE = func(command *cobra.Command, names []string) error {
		if flags.Changed("start-replacements-first") {
			options.StartReplacementsFirst = startFirst
		}
		parsed, err := labels.Parse(selector)
		if err != nil {
			return fmt.Errorf("read the selector: %w", err)
		}
		client, err := p.connect(command.Context())
		if err != nil {
			return err
		}
		plan, err := planDrains(command.Context(), client, options, parsed, names)
		if err != nil {
			return err
		}
		return p.printReport(reportOf(plan), output)
	}
	return command
}

func (p plugin) printReport(found report, output format) (err error) {
	if output.json {
		err = writeJSON(p.out, found)
	} else {
		s := screenOf(p.out)
		found.draw(s)
		err = s.writeTo(p.out)
	}
	if err == nil && found.Blocked {
		return errBlocked
	}
	return err
}

// planDrains plans a roll of every node that is asked for, by the method that assumes least of what renews them.
func planDrains(ctx context.Context, client *kube.Client, options drain.Options, selector labels.Selector, names []string) (*rollout.Plan, error) {
	spec := rollout.Spec{Drain: options, AllowMissing: true}
	spec.Selectors = selection.Selectors{Criteria: selection.Criteria{selection.EveryNode{}}, LabelSelector: selector, IncludeControlPlane: true}
	engine := &rollout.Rollout{
		Spec: spec.WithDefaults(), By: external.Method{}, KnownGates: gate.All(),
		Methods: func(context.Context, string) (rollout.Method, error) {
			return nil, errors.New("only the provider has it")
		},
	}
	status, err := engine.Status(ctx, client)
	if err != nil {
		return nil, client.AllMissing(ctx, err, engine.ReadRules())
	}
	if err := keepOnly(status, names); err != nil {
		return nil, err
	}
	withoutRepairs(status)
	plan, err := engine.Plan(ctx, step.Reading(client), rollout.PlanOptions{Nodes: rollout.AllOutdated, Depth: rollout.OnlyDrains, Status: status})
	return plan, client.AllMissing(ctx, err, engine.ReadRules())
}

// withoutRepairs words the records for a check, which only pretends that every node is out of date.
func withoutRepairs(status *rollout.Status) {
	for _, open := range status.Records {
		if i := slices.IndexFunc(status.Findings, func(found rollout.Finding) bool { return found.Problem == open.Problem() }); i >= 0 {
			open.Repair = false
			status.Findings[i].Problem = open.Problem()
		}
	}
}

// keepOnly refuses to check nothing, which would look like a cluster with no blocker.
func keepOnly(status *rollout.Status, names []string) error {
	const leftOut = "Fargate, Auto Mode and hybrid nodes are left out, as are those that are being deleted or have the annotation " + selection.SkipAnnotation
	for _, name := range names {
		if !slices.ContainsFunc(status.Outdated, func(node selection.Node) bool { return node.Name == name }) {
			return fmt.Errorf("there is no node %q to check; compare it with kubectl get nodes. %s", name, leftOut)
		}
	}
	if len(names) > 0 {
		status.Outdated = slices.DeleteFunc(status.Outdated, func(node selection.Node) bool { return !slices.Contains(names, node.Name) })
	}
	if len(status.Outdated) == 0 {
		return errors.New("there is no node to check; compare the selector with kubectl get nodes --show-labels. " + leftOut)
	}
	return nil
}
