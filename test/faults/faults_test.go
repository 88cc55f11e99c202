//go:build cluster

// Package faults runs the engines through seeded schedules of faults, watched from outside.
package faults

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

var (
	schedules = flag.Uint64("schedules", 4, "how many schedules to run")
	firstSeed = flag.Uint64("seed", 0, "the first schedule's seed")
	clusters  = flag.Int("clusters", 1, "how many local clusters to run them on")
)

func TestMain(m *testing.M) {
	flag.Parse()
	labtest.Main(m, *clusters)
}

// scenario is an operation on a cluster that is set up for it.
type scenario struct {
	run func(ctx context.Context) error
	// verify fails the test if work is left, or a promise was broken.
	verify func()
}

var scenarios = []struct {
	name  string
	setUp func(c *labtest.Cluster, variation uint64) scenario
}{{"migration", migration}, {"split", split}, {"teardown", guardedTeardown}, {"sweep", networkSweep}}

func TestSchedules(t *testing.T) {
	var mu sync.Mutex
	fired, runs := map[fault]int{}, 0
	t.Cleanup(func() { t.Logf("%d schedules took %d runs; faults: %v", *schedules, runs, fired) })

	for seed := *firstSeed; seed < *firstSeed+*schedules; seed++ {
		kind := scenarios[seed%uint64(len(scenarios))]
		t.Run(fmt.Sprintf("%d %s", seed, kind.name), func(t *testing.T) {
			c := labtest.NewWithAWS(t)
			operation := kind.setUp(c, seed/uint64(len(scenarios)))
			faults := newSchedule(c, seed)
			defer faults.end()

			attempts := 0
			for done := false; !done; attempts++ {
				ctx, cancel := context.WithTimeout(t.Context(), labtest.Patience)
				err := operation.run(ctx)
				timedOut := ctx.Err()
				cancel()
				require.NoError(t, timedOut, "the run hung: %v", err)
				if wasKilled := faults.revive(); !wasKilled {
					require.NoError(t, err, "only a kill may end a run")
				}
				done = err == nil
			}
			mu.Lock()
			for name, count := range faults.end() {
				fired[name] += count
			}
			runs += attempts
			mu.Unlock()
			operation.verify()
		})
	}
}

// The gateway takes safeguards out from under an unchanged provider.
func TestTheWatcherCatchesAMissingSafeguard(t *testing.T) {
	c := labtest.NewWithAWS(t)
	roll := prepareMigration(c, 1)
	roll.Drain.StartReplacementsFirst = new(false)
	c.Nodes.SetPodTimes(3*time.Second, 0) // or each pod's successor may be Ready before the next one goes
	watcher := c.WatchFleet(1)
	c.Gateway.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if pod, isEviction := strings.CutSuffix(r.URL.Path, "/eviction"); isEviction { // a plain delete asks no budget
			r.Method, r.URL.Path, r.Body, r.ContentLength = http.MethodDelete, pod, http.NoBody, 0
		}
		next.ServeHTTP(w, r)
	})
	require.NoError(t, c.RunEngine(t.Context(), roll, rollout.AnyNode))
	require.Contains(t, watcher.Broken(), "web fell to 1 Ready pods, below its budget of 2")

	watcher = c.WatchFleet(1)
	c.Must(c.Cloud.TerminateMember(t.Context(), cloud.InstanceID(c.AllNodes()[0].Spec.ProviderID)))
	c.Eventually("the node is replaced", func() bool { return slices.Equal(c.NodeNames(), []string{"ip-10-0-1-13"}) })
	broken := strings.Join(watcher.Broken(), "\n")
	require.Contains(t, broken, "was ended while it ran web")
	require.Contains(t, broken, "only 0 nodes were in service")
}
