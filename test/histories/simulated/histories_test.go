// Package simulated plays operator histories on the engine's decisions, with the real methods and gates, against a cluster in memory.
package simulated

import (
	"flag"
	"testing"
	"testing/synctest"

	"github.com/kubecycle/terraform-provider-kubecycle/test/histories"
)

var (
	count     = flag.Uint64("histories", 500, "how many histories to play")
	firstSeed = flag.Uint64("seed", 0, "the first history's seed")
)

// A seed's cluster has one of these sets of methods.
var methods = [][]string{
	{histories.AutoScaling, histories.RestartPods, histories.External},
	{histories.AutoScaling, histories.InPlace, histories.InPlace, histories.InPlace, histories.RestartPods},
	{histories.AutoScaling, histories.RestartPods, histories.External, histories.Annotate, histories.InPlace},
	{histories.Karpenter, histories.Karpenter, histories.RestartPods},
}

func play(t *testing.T, seed uint64, history histories.History) (broken error) {
	synctest.Test(t, func(*testing.T) {
		broken = histories.Play(newWorld(seed, 4+int(seed%3), methods[seed%4]), history, true)
	})
	return broken
}

func TestHistories(t *testing.T) {
	failures := 0
	for seed := *firstSeed; seed < *firstSeed+*count && failures < 3; seed++ {
		if history := histories.Generate(seed, 7); play(t, seed, history) != nil {
			shortest := histories.Shrink(history, func(shorter histories.History) bool { return play(t, seed, shorter) != nil })
			t.Errorf("seed %d, shrunk from %d steps to %d: %v", seed, len(history), len(shortest), play(t, seed, shortest))
			failures++
		}
	}
}
