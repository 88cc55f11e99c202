// Package histories generates what operators do to a roll, plays it on a cluster, and checks the provider's
// promises from outside after each step. It shares no code with the provider.
package histories

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// Action is one thing that an operator, or the cluster, does.
type Action string

// The actions. A Step's Target and Value choose among the rollouts, machines, images or values.
const (
	Apply        Action = "apply"
	DestroyGuard Action = "destroy a node group guard"
	Edit         Action = "edit"
	Revert       Action = "revert"
	// GoBack restores the images that the history began with, and has the rollouts ask for them.
	GoBack         Action = "go back"
	Pause          Action = "pause or unpause"
	RemoveBlock    Action = "remove the block"
	AddRollout     Action = "add a rollout"
	SetNodeImage   Action = "change the launch template"
	SetDaemonImage Action = "change a DaemonSet's image"
	BreakWorkload  Action = "new pods of the workload stop turning Ready"
	FixWorkload    Action = "fix the workload"
	Protect        Action = "protect a node"
	ScaleIn        Action = "scale in"
	AcceptFailures Action = "accept the failures"

	// These happen only during a run.
	Kill      Action = "kill"
	Interrupt Action = "Ctrl-C"
	Freeze    Action = "freeze"
	// BreakRenewed takes down a node that the run has renewed.
	BreakRenewed Action = "a node that has passed goes down"
	// SpoilRenewed lasts until FixWorkload.
	SpoilRenewed Action = "no pod of the workload is Ready on a new node any more"
)

// Step is an action with its choices.
type Step struct {
	Action        Action
	Target, Value int
	// During happens just before the run's write number AtWrite.
	During  Action
	AtWrite int
}

// History starts on a healthy cluster whose nodes are up to date, with no rollout configured.
type History []Step

func (h History) String() string {
	var lines []string
	for _, step := range h {
		lines = append(lines, fmt.Sprintf("%+v", step))
	}
	return strings.Join(lines, "\n")
}

// Undisturbed leaves out the events during runs, whose moment depends on how many writes the provider makes.
func (h History) Undisturbed() History {
	plain := slices.Clone(h)
	for i := range plain {
		plain[i].During = ""
	}
	return plain
}

// Generate returns the history of a seed: a rollout with work to do, and then up to this many runs with changes between them.
func Generate(seed uint64, runs int) History {
	random := rand.New(rand.NewPCG(seed, 0))
	pick := func(actions ...Action) Action { return actions[random.IntN(len(actions))] }
	step := func(action Action) Step {
		return Step{Action: action, Target: random.IntN(60), Value: random.IntN(3600)}
	}

	history := History{step(AddRollout), step(SetNodeImage), step(SetDaemonImage)}
	for i := range 2 + random.IntN(runs-1) {
		for range random.IntN(3) {
			history = append(history, step(pick(
				Edit, Edit, Edit, Edit, Revert, Revert, Pause, RemoveBlock, AddRollout, AddRollout, AddRollout, SetNodeImage, SetNodeImage,
				SetDaemonImage, SetDaemonImage, BreakWorkload, BreakWorkload, FixWorkload, Protect, ScaleIn, AcceptFailures)))
		}
		run := step(pick(Apply, Apply, Apply, Apply, Apply, Apply, Apply, DestroyGuard))
		if random.IntN(2) == 0 {
			run.During = pick(Kill, Kill, Kill, Kill, Kill, Interrupt, Interrupt, Interrupt, Freeze,
				ScaleIn, ScaleIn, Protect, SetNodeImage, BreakWorkload, BreakRenewed, BreakRenewed)
			run.AtWrite = random.IntN(1 + random.IntN(50))
		}
		if i == 0 && seed%5 == 1 { // few later runs get as far as a node that passes
			run.During, run.AtWrite = BreakRenewed, 0
		}
		history = append(history, run)
		if random.IntN(4) == 0 { // a pipeline retries
			history = append(history, Step{Action: run.Action})
		}
	}
	return history
}

// GenerateRollback returns a history for an exact cluster, in which the new nodes turn bad during a roll and the operator reverts it.
func GenerateRollback(seed uint64) History {
	random := rand.New(rand.NewPCG(seed, 1))
	history := History{
		{Action: AddRollout, Value: random.IntN(3600)}, {Action: SetNodeImage}, {Action: SetDaemonImage}, {Action: SetDaemonImage, Value: 2},
		{Action: Apply, During: []Action{SpoilRenewed, SpoilRenewed, SpoilRenewed, BreakRenewed}[random.IntN(4)], AtWrite: random.IntN(70)},
	}
	if random.IntN(3) == 0 { // a pipeline retries
		history = append(history, Step{Action: Apply})
	}
	history = append(history, Step{Action: GoBack})
	if random.IntN(2) == 0 {
		history = append(history, Step{Action: Apply, During: []Action{Kill, Kill, Interrupt}[random.IntN(3)], AtWrite: random.IntN(40)})
	}
	return slices.Concat(history, History{{Action: Apply}, {Action: FixWorkload}}, Generate(seed, 2)[1:])
}

// Shrink returns a history that still fails, and from which no step or mid-run event can be left out.
func Shrink(history History, fails func(History) bool) History {
	for shrunk := true; shrunk; {
		shrunk = false
		for i := range slices.Backward(history) { // a step that goes leaves the earlier ones in place
			without, plain := slices.Delete(slices.Clone(history), i, i+1), slices.Clone(history)
			plain[i].During, plain[i].AtWrite = "", 0
			switch {
			case fails(without):
				history, shrunk = without, true
			case history[i].During != "" && fails(plain):
				history, shrunk = plain, true
			}
		}
	}
	return history
}
