package teardowns

import (
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/teardown"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// showPreview spells out every change, however many: a wrong delete must be there to be seen.
// Each summary is the resource's own, since Terraform shows only the first of several that are alike.
func showPreview(diags *diag.Diagnostics, summary string, preview teardown.Preview) {
	diags.AddWarning(summary, changeList("It plans to:", preview.Work, "There is nothing to do.")+
		"\n\nIt looks again when it runs, and treats what has appeared by then in the same way.")
	tf.Warned(diags, summary+", but these will stop it", slices.Concat(preview.Protections, preview.Blockers).Err())
	tf.Warned(diags, summary+", and these may hold it up", preview.Cautions.Err())
	tf.WarnOfDataLoss(diags, summary+", which deletes data", preview.DataLoss)
	tf.Warned(diags, summary+", which causes downtime", preview.Downtime.Err())
	tf.Warned(diags, summary+", which also affects these", preview.Notices.Err())
	tf.Warned(diags, summary+", while these are broken already", preview.Unwell.Err())
	showWhatStays(diags, summary, preview.Kept, preview.Occupants)
}

// unlisted reports a plan that cannot list what goes. For want of a permission it only warns, since apply may have other
// credentials, and refuses before its first change if it has not.
func unlisted(diags *diag.Diagnostics, summary string, err error) bool {
	if wait.IsDenial(err) {
		return tf.Warned(diags, summary+", and apply will refuse without these permissions", err)
	}
	return tf.Failed(diags, summary, err)
}

func showWhatStays(diags *diag.Diagnostics, summary string, kept, occupants []string) {
	if len(kept) > 0 {
		diags.AddWarning(summary+", and leaves some of its resources behind", changeList("They outlive it, and volumes go on being billed:", kept, "")+
			"\n\ndelete_volumes = true, on the guard with the step nodes, deletes the volumes whose policy is Delete.")
	}
	if len(occupants) > 0 {
		diags.AddWarning(summary+", and leaves these in the VPC",
			changeList("Each keeps the VPC from being deleted, unless this same run destroys it:", occupants, ""))
	}
}

func changeList(heading string, lines []string, whenEmpty string) string {
	if len(lines) == 0 {
		return whenEmpty
	}
	return heading + "\n  - " + strings.Join(lines, "\n  - ")
}
