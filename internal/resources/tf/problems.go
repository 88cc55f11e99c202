package tf

import (
	"fmt"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// mostOfOneCode bounds a list of objects, since Terraform takes minutes over thousands of them.
const mostOfOneCode = 200

var problemTypes = map[string]attr.Type{"code": types.StringType, "object": types.StringType, "cause": types.StringType, "remedy": types.StringType}

// ProblemsAttribute is a computed list of problems.
func ProblemsAttribute(description string) schema.Attribute {
	return schema.ListNestedAttribute{
		MarkdownDescription: fmt.Sprintf("%s Each code is listed up to %d times, and then once more with a count of the rest.", description, mostOfOneCode),
		Computed:            true,
		NestedObject: schema.NestedAttributeObject{Attributes: map[string]schema.Attribute{
			"code":   ComputedText("The kind of problem. [The codes](../guides/codes.md) never change; the other texts may."),
			"object": ComputedText("What it is about."),
			"cause":  ComputedText("What is the matter, as the rest of a sentence that begins with `object`."),
			"remedy": ComputedText("What to do about it, if anything."),
		}},
	}
}

// ProblemsValue is never null.
func ProblemsValue(problems wait.Problems) types.List {
	total, listed := map[wait.Code]int{}, map[wait.Code]int{}
	for _, problem := range problems {
		total[problem.Code]++
	}
	var elements []attr.Value
	for _, problem := range problems {
		switch listed[problem.Code]++; {
		case listed[problem.Code] > mostOfOneCode+1:
			continue
		case listed[problem.Code] > mostOfOneCode:
			problem.Object, problem.Cause = fmt.Sprintf("%d more", total[problem.Code]-mostOfOneCode), "of this kind are not listed"
		}
		elements = append(elements, types.ObjectValueMust(problemTypes, map[string]attr.Value{
			"code": types.StringValue(string(problem.Code)), "object": types.StringValue(strings.TrimSuffix(problem.Object, ":")),
			"cause": types.StringValue(problem.Cause), "remedy": types.StringValue(problem.Remedy),
		}))
	}
	return types.ListValueMust(types.ObjectType{AttrTypes: problemTypes}, elements)
}
