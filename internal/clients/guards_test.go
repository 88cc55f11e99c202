package clients_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/clients"
)

func TestGuardsConflictInEitherOrder(t *testing.T) {
	for name, test := range map[string]struct {
		first, second clients.Change
		conflict      bool
	}{
		"one leaves what a new one names":    {clients.MovesAway, clients.Names, true},
		"one leaves what another moves to":   {clients.MovesAway, clients.MovesTo, true},
		"the last of a list that shrinks":    {clients.Destroyed, clients.MovesTo, true},
		"a guard and its replacement":        {clients.Destroyed, clients.Names, false},
		"a guard and one that supersedes it": {clients.Names, clients.Names, false},
	} {
		for _, order := range [][2]clients.Change{{test.first, test.second}, {test.second, test.first}} {
			var guards clients.Guards
			assert.False(t, guards.Conflicts("nodes", clients.Intent{Guard: "a", Change: order[0]}), name)
			assert.False(t, guards.Conflicts("others", clients.Intent{Guard: "b", Change: order[1]}), name)
			assert.Equal(t, test.conflict, guards.Conflicts("nodes", clients.Intent{Guard: "b", Change: order[1]}), name)
		}
	}
}
