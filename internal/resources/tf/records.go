package tf

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

// AcceptFailureAttribute is accept_failure, for every type that waits for open records.
func AcceptFailureAttribute() schema.Attribute {
	return schema.SetAttribute{
		MarkdownDescription: "The ids of open records to close although their gates do not pass, as a plan or an error shows them. " +
			"Use it to go on when the cause of a failed gate cannot be fixed. A node that was kept cordoned is uncordoned, " +
			"and `auto_scaling` drains and terminates an instance that was left detached. " +
			"An id is never used twice, so one that is left here does nothing. " +
			"`KUBECYCLE_ACCEPT_FAILURE` adds to it, with commas between ids.",
		ElementType: types.StringType, Optional: true,
		Validators: EachParses(parseRecordID),
	}
}

var recordID = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]*-[0-9a-f]{6,}$`)

func parseRecordID(text string) (string, error) {
	id := strings.ToLower(strings.TrimSpace(text))
	if !recordID.MatchString(id) {
		return "", fmt.Errorf("%q is not the id of a record, such as ip-10-0-1-17-3fa2c1; copy it from the plan or the error", text)
	}
	return id, nil
}

// AcceptedFailures joins accept_failure and its environment variable.
func AcceptedFailures(argument types.Set, fromEnvironment []string) []string {
	ids := slices.Clone(fromEnvironment)
	for _, text := range ElementsOf(argument) {
		ids = append(ids, Parsed(parseRecordID, text))
	}
	return ids
}
