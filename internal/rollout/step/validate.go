package step

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
)

// Validate finds a list that the engine could not run safely. A run refuses such a method.
func (p Procedure) Validate() error {
	for _, list := range []List{p.Steps, p.SurgeSteps} {
		if err := cmp.Or(list.validateSteps(), list.validateOrder()); err != nil {
			return fmt.Errorf("use the method %s: %w", p.Name, err)
		}
	}
	return nil
}

// stages holds each that a step may have, in the order in which a node goes through them.
var stages = []record.Stage{"", record.Surge, record.Drain, record.Renew, record.Verify, record.Terminate}

func (l List) validateSteps() error {
	for i, s := range l {
		switch {
		case s.Name == "" || s.Doing == "" || s.Run == nil || strings.Count(s.Title, "%s") != 1:
			return fmt.Errorf("step %q needs a Name, Doing, Run, and a Title with one %%s", s.Name)
		case !slices.Contains(stages, s.Stage):
			return fmt.Errorf("step %s has the stage %q, which is not one of %q", s.Name, s.Stage, stages)
		case i > 0 && slices.Index(stages, s.Stage) < slices.Index(stages, l[i-1].Stage):
			return fmt.Errorf("step %s, of the stage %q, cannot follow %s, of the stage %q", s.Name, s.Stage, l[i-1].Name, l[i-1].Stage)
		}
	}
	return nil
}

// validateOrder wants the steps that make a roll safe.
func (l List) validateOrder() error {
	if len(l) == 0 {
		return nil
	}
	renews := slices.ContainsFunc(l, func(s Step) bool { return s.Stage == record.Renew })
	var needed []Name
	switch {
	case l.Has(terminate) && renews:
		needed = []Name{admit, cordon, drainNode, verifyMoved, deregister, verifyNode, verifyWorkloads}
	case l.Has(terminate):
		needed = []Name{admit, cordon, drainNode, verifyNode, verifyWorkloads, deregister}
	case renews:
		needed = []Name{admit, cordon, drainNode, verifyMoved, deregister, verifyNode, uncordon, verifyWorkloads}
	case l.Has(finish):
		needed = []Name{admit, cordon, drainNode, verifyWorkloads}
	default:
		return errors.New("it would drain nodes and renew none: it needs update, command, terminate or finish")
	}
	var found []Name
	for _, s := range l.Only(func(s Step) bool { return slices.Contains(needed, s.Name) }) {
		found = append(found, s.Name)
	}
	if !slices.Equal(found, needed) {
		return fmt.Errorf("it needs the steps %v in that order, and has %v", needed, found)
	}
	return nil
}
