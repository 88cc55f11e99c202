package tf

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-log/tflog"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Failed adds err, if there is one, as an error. A wait.Failure brings its own summary.
func Failed(diags *diag.Diagnostics, summary string, err error) bool {
	if err != nil {
		failure := wait.AsFailure(summary, err)
		diags.AddError(failure.Summary, failure.Detail())
	}
	return diags.HasError()
}

// Warned adds err, if there is one, as a warning. What a plan finds in the cluster is never
// an error: the same apply may fix it first, and an error would also block a destroy.
func Warned(diags *diag.Diagnostics, summary string, err error) bool {
	if err != nil {
		diags.AddWarning(summary, wait.AsFailure(summary, err).Detail())
	}
	return err != nil
}

// LogProgress sends an engine's progress to Terraform's log.
func LogProgress(ctx context.Context) func(string) {
	return func(message string) { tflog.Info(ctx, message) }
}

// AsOfThePlan dates the warnings of a plan, since apply -auto-approve prints them after the work is done.
func AsOfThePlan(diags *diag.Diagnostics) {
	for i, finding := range *diags {
		if finding.Severity() == diag.SeverityWarning {
			(*diags)[i] = diag.NewWarningDiagnostic(finding.Summary(), "As of the plan:\n"+finding.Detail())
		}
	}
}

// WarnOfDataLoss names every volume, however many: a wrong delete must be there to be seen.
func WarnOfDataLoss(diags *diag.Diagnostics, summary string, lost wait.Problems) {
	if len(lost) > 0 {
		diags.AddWarning(summary, lost.InFull())
	}
}

// WarnOfPermissions is for the plan of work that requires these rules at apply.
func WarnOfPermissions(ctx context.Context, client *kube.Client, subject string, rules []kube.Rule, diags *diag.Diagnostics) {
	missing, err := client.LacksAtPlan(ctx, nil, rules)
	Warned(diags, "Cannot check the permissions for "+subject, err)
	Warned(diags, "Apply will refuse "+subject+" without these permissions", missing.Err())
}
