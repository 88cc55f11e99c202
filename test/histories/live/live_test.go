//go:build cluster

// Package live plays operator histories with the real Terraform CLI on a real control plane. Kills, interrupts and freezes are real signals.
package live

import (
	"flag"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/test/histories"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

var (
	count     = flag.Uint64("histories", 2, "how many histories to play")
	firstSeed = flag.Uint64("seed", 0, "the first history's seed")
	clusters  = flag.Int("clusters", 1, "how many local clusters to play them on")
	shrink    = flag.Bool("shrink", false, "shrink a history that fails, which plays it many more times")
)

func TestMain(m *testing.M) {
	flag.Parse()
	labtest.Main(m, *clusters)
}

func TestHistories(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*count; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			c := labtest.NewWithAWS(t)
			history := histories.Generate(seed, 4)
			err := histories.Play(newCluster(c), history, false)
			if err != nil && *shrink {
				history = histories.Shrink(history, func(shorter histories.History) bool {
					broken := histories.Play(newCluster(labtest.Adopt(t, c.Cluster)), shorter, false)
					if broken != nil {
						err = broken
					}
					return broken != nil
				})
			}
			require.NoError(t, err, history)
		})
	}
}
