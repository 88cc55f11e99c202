package history

import "slices"

// Of returns the runs of one resource.
func (all Runs) Of(method, scope string) Runs {
	return slices.DeleteFunc(slices.Clone(all), func(run Run) bool { return run.Method != method || run.Scope != scope })
}

// UnfinishedRoll returns the runs of a resource's latest roll, unless that has been finished or rolled back. The first is the one that
// failed, if one has. A rollback that has begun counts as a failure, and is never itself rolled back unasked.
func (all Runs) UnfinishedRoll() (roll Runs, failed bool) {
	for i, run := range all {
		switch {
		case run.BadNodesGone, run.Outcome == Complete:
			return roll, failed
		case run.RollbackOf != "":
			failed = failed || roll == nil
		case run.Outcome == Failed:
			return all[i:].roll(), true
		case roll == nil:
			roll = all[i:].roll()
		}
		if run.Outcome == Incomplete && run.RollbackOf == "" { // a success has come after any earlier failure
			break
		}
	}
	return roll, failed
}

// RollOf returns the runs of the roll that one of them was part of, from that one back. Spent means that it has been rolled back.
func (all Runs) RollOf(id string) (roll Runs, spent bool) {
	i := slices.IndexFunc(all, func(run Run) bool { return run.ID == id })
	if i < 0 {
		return nil, false
	}
	begun := false
	for _, later := range slices.Backward(all[:i]) {
		if later.RollbackOf == id || later.Method == all[i].Method && later.Scope == all[i].Scope {
			begun = begun || later.RollbackOf != ""
			spent = spent || later.BadNodesGone || begun && later.Outcome == Complete
		}
	}
	return all[i:].Of(all[i].Method, all[i].Scope).roll(), spent
}

// roll returns the first run, with the earlier ones that had left it work.
func (all Runs) roll() Runs {
	end := 1
	for all[0].RollbackOf == "" && end < len(all) && all[end].Outcome != Complete && all[end].RollbackOf == "" {
		end++
	}
	return all[:end]
}
