package method

import (
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/method/autoscaling"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
)

func TestEveryListKeepsTheStepsThatMakeARollSafe(t *testing.T) {
	guard, err := Named("node_group_guard")
	require.NoError(t, err)
	for _, kind := range append(All(), guard) {
		procedure := kind.build(Clients{}, rollout.Spec{}, autoscaling.Inventory{}).Procedure()
		require.Equal(t, kind.Name, procedure.Name)
		require.NoError(t, procedure.Validate())
	}
}

func TestWhichArgumentsFitAMethod(t *testing.T) {
	zero, one := new(intstr.FromInt32(0)), new(intstr.FromInt32(1))
	drift := selection.Selectors{Criteria: selection.Criteria{selection.TemplateDrift{}}}
	for name, test := range map[string]struct {
		spec    rollout.Spec
		invalid string
	}{
		"a surge":                       {rollout.Spec{Method: AutoScaling, MaxSurge: one, MaxUnavailable: zero}, ""},
		"a surge that cannot be":        {rollout.Spec{Method: External, MaxSurge: one}, "max_surge"},
		"no slot":                       {rollout.Spec{Method: AutoScaling, MaxSurge: zero, MaxUnavailable: zero}, "max_unavailable"},
		"a machine that is not kept":    {rollout.Spec{Method: AutoScaling, Ignored: []rollout.Safeguard{rollout.LocalVolumes}}, "ignore_safeguards"},
		"no replacement":                {rollout.Spec{Method: AutoScaling, NoReplacement: true}, "expect_replacement"},
		"a command that nothing runs":   {rollout.Spec{Method: External, Command: &rollout.Command{}}, "in_place"},
		"no command":                    {rollout.Spec{Method: InPlace}, "method"},
		"a command for a template":      {rollout.Spec{Method: InPlace, Command: &rollout.Command{}, Selectors: drift}, "method"},
		"Karpenter's nodes in a group":  {rollout.Spec{Method: "karpenter", Selectors: drift}, "method"},
		"restarts for a template":       {rollout.Spec{Method: "restart_pods", Selectors: drift}, "method"},
		"restarts for unknown criteria": {rollout.Spec{Method: "restart_pods", CriteriaUnknown: true}, ""},
		"marks that wait for health":    {rollout.Spec{Method: "annotate", Health: health.Options{Require: health.Healthy}}, "method"},
	} {
		invalid := ""
		for _, found := range Validate(test.spec) {
			invalid += found.Argument
		}
		require.Equal(t, test.invalid, invalid, name)
	}
}
