package history

import "slices"

// Of returns the runs of one resource.
func (all Runs) Of(method, scope string) Runs {
	return slices.DeleteFunc(slices.Clone(all), func(run Run) bool { return run.Method != method || run.Scope != scope })
}

// FailedRoll returns the runs of a resource's latest roll if that has failed, and has been neither finished nor rolled back.
// The first is the one that failed. A rollback is never rolled back unasked.
func (all Runs) FailedRoll() Runs {
	for i, run := range all {
		switch {
		case run.BadNodesGone, run.Outcome == Complete, run.Outcome == Incomplete && run.RollbackOf == "":
			return nil
		case run.Outcome == Failed && run.RollbackOf == "":
			return all[i:].roll()
		}
	}
	return nil
}

// RollOf returns the runs of the roll that one of them was part of, from that one back. Spent means that it has been rolled back.
func (all Runs) RollOf(id string) (roll Runs, spent bool) {
	i := slices.IndexFunc(all, func(run Run) bool { return run.ID == id })
	if i < 0 {
		return nil, false
	}
	named := all[i]
	spent = slices.ContainsFunc(all[:i], func(later Run) bool {
		return later.BadNodesGone && (later.RollbackOf == id || later.Method == named.Method && later.Scope == named.Scope)
	})
	return all[i:].Of(named.Method, named.Scope).roll(), spent
}

// roll returns the first run, with the earlier ones that had left it work.
func (all Runs) roll() Runs {
	end := 1
	for all[0].RollbackOf == "" && end < len(all) && all[end].Outcome != Complete && all[end].RollbackOf == "" {
		end++
	}
	return all[:end]
}
