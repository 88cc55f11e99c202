package clients

import (
	"slices"
	"sync"
)

// Guards finds a group that one guard leaves and another names. Terraform plans them in no order, so whichever comes second
// learns of the other.
type Guards struct {
	mu     sync.Mutex
	groups map[string][]Intent
}

// Intent is what a plan has one guard do about one group.
type Intent struct {
	Guard  string
	Change Change
}

// Change is how a guard's hold on a group changes.
type Change int

// The changes.
const (
	// Names is for a guard that is new, or that stays with the group.
	Names Change = iota
	MovesTo
	MovesAway
	Destroyed
)

// emptiesUnder is false for a guard that is destroyed while a new one names its group, which is how it is replaced.
func (i Intent) emptiesUnder(other Intent) bool {
	return i.Guard != other.Guard &&
		(i.Change == MovesAway && (other.Change == Names || other.Change == MovesTo) || i.Change == Destroyed && other.Change == MovesTo)
}

// Conflicts notes the intent, and reports whether the group would be emptied while another guard names it.
func (g *Guards) Conflicts(group string, intent Intent) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.groups == nil {
		g.groups = map[string][]Intent{}
	}
	g.groups[group] = append(g.groups[group], intent)
	return slices.ContainsFunc(g.groups[group], func(other Intent) bool { return intent.emptiesUnder(other) || other.emptiesUnder(intent) })
}
