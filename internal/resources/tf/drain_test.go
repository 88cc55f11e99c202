package tf

import (
	"testing"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
)

func TestARuleIsReadAsPeopleTypeIt(t *testing.T) {
	object := func(values map[string]attr.Value) Fields {
		kinds := map[string]attr.Type{}
		for name := range values {
			kinds[name] = types.StringType
		}
		return Fields{types.ObjectValueMust(kinds, values)}
	}
	text, web := types.StringValue, map[string]string{"app": "web"}
	for name, test := range map[string]struct {
		namespace, selector types.String
		matches             bool
	}{
		"neither":              {matches: true},
		"white space":          {text(" shop\r\n"), text("\tapp in ( web , api ),\r\n !canary\r\n"), true},
		"another namespace":    {namespace: text("ci")},
		"another label":        {selector: text("app==api")},
		"an unknown namespace": {namespace: types.StringUnknown()},
		"an unknown selector":  {selector: types.StringUnknown()},
	} {
		rule := ruleOf(object(map[string]attr.Value{
			"namespace": test.namespace, "selector": test.selector, "action": text(" Wait "), "force_after": text("1H 30m"),
		}))
		require.Equal(t, drain.Wait, rule.Action)
		require.Equal(t, 90*time.Minute, rule.ForceAfter)
		require.Equal(t, test.matches, drain.Options{Rules: []drain.Rule{rule}}.RuleFor("shop", web).Action == drain.Wait, name)
	}
}
