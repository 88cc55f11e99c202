// Package simulated plays operator histories on the real engine, methods, gates and drain, against an API server and AWS in memory.
package simulated

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/kubecycle/terraform-provider-kubecycle/test/histories"
)

var (
	count        = flag.Uint64("histories", fewest, "how many histories to play")
	firstSeed    = flag.Uint64("seed", 0, "the first history's seed")
	shrink       = flag.Bool("shrink", true, "shrink a history that fails")
	mostFailures = flag.Int("failures", 3, "stop after this many histories have failed")
	tracePath    = flag.String("traces", "", "play with no event during a run, and write what each run did to each machine to this file")
)

// fewest is how many histories, from seed 0 on, reach all that must be reached.
const fewest = 60

func TestMain(m *testing.M) {
	utilruntime.ErrorHandlers = nil // they pace themselves by the real clock
	debug.SetGCPercent(800)
	m.Run()
}

// A seed's cluster has one of these sets of methods.
var methods = [][]string{
	{histories.AutoScaling, histories.RestartPods, histories.External},
	{histories.AutoScaling, histories.InPlace, histories.InPlace, histories.InPlace, histories.RestartPods},
	{histories.AutoScaling, histories.RestartPods, histories.External, histories.Annotate, histories.InPlace},
	{histories.Karpenter, histories.Karpenter, histories.RestartPods},
}

func shapeOf(seed uint64) shape {
	s := shape{seed: seed, methods: methods[seed%4], workers: 4 + int(seed%3), room: histories.Replicas, spreads: seed%5 == 0, keepsReady: 1}
	if s.methods[0] == histories.Karpenter && seed%8 > 4 { // it surges only for pods that would have to wait
		s.workers, s.room = histories.Replicas, 1
	}
	if seed%7 == 0 && s.room > 1 { // its budget then refuses an eviction whenever a pod is not Ready
		s.keepsReady = histories.Replicas - 1
	}
	return s
}

func play(t *testing.T, seed uint64, history histories.History) (w *world, broken error) {
	synctest.Test(t, func(*testing.T) {
		w = newWorld(shapeOf(seed))
		broken = histories.Play(w, history, true)
		w.Settle() // the last watches end
	})
	return w, broken
}

// outcome is what one history came to.
type outcome struct {
	reached tally
	trace   []string
}

func TestHistories(t *testing.T) {
	outcomes := make([]outcome, *count+*count/3)
	var failures atomic.Int32
	start := func(t *testing.T, name string, seed uint64, history histories.History, played *outcome) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if int(failures.Load()) >= *mostFailures {
				t.SkipNow()
			}
			if *tracePath != "" {
				history = history.Undisturbed()
			}
			w, broken := play(t, seed, history)
			*played = outcome{w.reached, w.trace}
			if broken != nil {
				failures.Add(1)
				t.Error(shortest(t, seed, history, broken))
			}
		})
	}
	t.Run("seed", func(t *testing.T) {
		for i := range *count {
			seed := *firstSeed + i
			start(t, fmt.Sprint(seed), seed, histories.Generate(seed, 7), &outcomes[i])
			if i%3 == 2 {
				start(t, fmt.Sprint(seed, " going back"), seed/3, histories.GenerateRollback(seed), &outcomes[*count+i/3])
			}
		}
	})
	if *tracePath != "" {
		writeTraces(t, outcomes)
	} else if !t.Failed() {
		requireReach(t, outcomes)
	}
}

func writeTraces(t *testing.T, outcomes []outcome) {
	var text []byte
	for i, played := range outcomes {
		text = fmt.Appendf(text, "%d: %s\n", *firstSeed+uint64(i), strings.Join(played.trace, "; "))
	}
	require.NoError(t, os.WriteFile(*tracePath, text, 0o600))
}

func requireReach(t *testing.T, outcomes []outcome) {
	for _, kind := range mustReach {
		reaching := len(slices.DeleteFunc(slices.Clone(outcomes), func(played outcome) bool { return played.reached[kind] == 0 }))
		t.Logf("%5d histories reach: %s", reaching, kind)
		if reaching == 0 && *count >= fewest {
			t.Errorf("no history reaches: %s", kind)
		}
	}
}

// shortest gives the broken promise of the shortest history that breaks one.
func shortest(t *testing.T, seed uint64, history histories.History, broken error) error {
	if *shrink {
		histories.Shrink(history, func(shorter histories.History) bool {
			_, err := play(t, seed, shorter)
			broken = cmp.Or(err, broken)
			return err != nil
		})
	}
	return broken
}
