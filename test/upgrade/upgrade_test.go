//go:build cluster

package upgrade

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestWhatAReleaseLeftIsFinished(t *testing.T) {
	for _, r := range recordedReleases(t) {
		folders, err := filepath.Glob(r.path("runs", "*", "steps.json"))
		require.NoError(t, err)
		for _, path := range folders {
			index := slices.IndexFunc(scenarios, func(s scenario) bool { return r.file(s, "steps.json") == path })
			require.GreaterOrEqual(t, index, 0, "%s has no scenario", path)
			s := scenarios[index]
			var steps []step
			require.NoError(t, json.Unmarshal([]byte(readFile(t, path)), &steps))
			all, sample := s.stops(t, steps)
			for _, i := range all {
				if sampled := slices.Contains(sample, i); sampled || *everyStep {
					t.Run(fmt.Sprintf("%s/%s/%02d", r, s.name, i+1), func(t *testing.T) { finish(newSite(t, r, s), s, steps[:i+1], sampled) })
				}
			}
		}
	}
}

// stops returns the indexes of the steps that leave a situation of their own, and the sample of them.
func (s scenario) stops(t *testing.T, steps []step) (all, sample []int) {
	if s.exit != "" {
		return []int{len(steps) - 1}, []int{len(steps) - 1}
	}
	find := func(pattern string, from int) int {
		index := slices.IndexFunc(steps[from:], func(each step) bool { return regexp.MustCompile(pattern).MatchString(each.event()) })
		require.GreaterOrEqual(t, index, 0, "%s has no step with %s", s.name, pattern)
		return from + index
	}
	first := find(s.from, 0)
	for i := first; i < len(steps); i++ {
		if !repeats(steps, i) {
			all = append(all, i)
		}
	}
	if s.sample != "" {
		sample = append(sample, find(s.sample, first))
	}
	return all, sample
}

func finish(c *site, s scenario, steps []step, sampled bool) {
	state, holder := c.replay(s, steps)
	// The Lease is the same at every step, and takes seconds to wait out.
	if sampled && s.exit == "" {
		c.leaveLease(holder)
	}
	tf := c.Terraform(readFile(c.T, c.release.file(s, "main.tf")))
	if state != "" {
		writeFile(c.T, filepath.Join(tf.Dir, stateFile), state)
	}
	if s.fix != nil {
		s.fix(c)
	}
	if s.operator != nil {
		c.WhenDrained(func(ctx context.Context, node string) error {
			// Not before the run has begun, so that it meets the node as the release left it.
			for len(c.Gateway.Writes()) == 0 && ctx.Err() == nil {
				time.Sleep(50 * time.Millisecond)
			}
			if slices.ContainsFunc(steps, func(done step) bool { return done.Operator == node }) {
				return nil
			}
			return s.operator(ctx, c, node)
		})
	}
	left, watcher := c.look(), c.Watch(s.promises)

	if s.destroys() {
		tf.Run("destroy", "-auto-approve")
		tf.Run("plan", "-destroy", "-detailed-exitcode")
	} else {
		tf.Apply()
		tf.EmptyPlan()
		c.requireNoMark()
	}
	require.Empty(c.T, c.records("kubecycle-rollout"))
	launched, running := c.Instances()
	require.Equal(c.T, [2]int{s.launched, s.running}, [2]int{launched, running}, "instances launched, and running")
	s.verify(c, left)
	watcher.Kept()
}
