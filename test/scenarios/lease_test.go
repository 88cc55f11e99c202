//go:build cluster

package scenarios

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// applyUntilEviction starts an apply, and calls meanwhile with its first eviction held back.
func applyUntilEviction(c *labtest.Cluster, tf *labtest.Terraform, meanwhile func(apply *lab.Process)) *lab.Process {
	var reached atomic.Bool
	proceed := make(chan struct{})
	defer close(proceed)
	c.BeforeEviction(func() { reached.Store(true); <-proceed })
	apply := tf.Background("apply", "-auto-approve")
	c.Eventually("a drain has begun", func() bool {
		require.NoError(c.T, apply.Err())
		return reached.Load()
	})
	meanwhile(apply)
	return apply
}

func TestAFrozenRunWritesNothingOnceAnotherHasTheLease(t *testing.T) {
	c, configuration := readyToMigrate(t, 2, lab.Containerd)
	tf := c.Terraform(configuration)
	watcher := c.WatchFleet(2)
	apply := applyUntilEviction(c, tf, func(apply *lab.Process) { c.Must(apply.Freeze()) })

	// The Lease must run out by itself: the frozen run goes by its own clocks.
	_, _, release := c.HoldLease(c.Kube, "another run")
	c.Gateway.Reset()
	earlier := len(c.AWS.Writes())
	c.Must(apply.Thaw())
	code, output := apply.Wait()
	require.Empty(t, c.Gateway.Writes())
	require.Empty(t, c.AWS.Writes()[earlier:])
	require.Equal(t, 1, code, output)
	requirePhrases(t, labtest.Flatten(output), `Lease kube-system/kubecycle was taken by "another run on`, "this run stopped writing")
	c.Must(release())

	tf.Apply()
	require.Equal(t, map[string]int{lab.Containerd.Runtime: 2}, c.Runtimes())
	c.RequireUnmarked()
	watcher.Kept()
}

func TestARunOutlastsAnAPIServerThatIsAwayFor40Seconds(t *testing.T) {
	c, configuration := readyToMigrate(t, 2, lab.Containerd)
	watcher := c.WatchFleet(2)
	// It is away for the provider alone: after a real restart the controllers back off for over a minute, into the next test.
	apply := applyUntilEviction(c, c.Terraform(configuration), func(*lab.Process) {
		c.Gateway.Intercept(func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) })
		c.Gateway.CloseClientConnections()
	})
	time.Sleep(40 * time.Second)
	c.Gateway.Intercept(nil)

	code, output := apply.Wait()
	require.Zero(t, code, output)
	require.Equal(t, map[string]int{lab.Containerd.Runtime: 2}, c.Runtimes())
	launched, running := c.Instances()
	require.Equal(t, [2]int{4, 2}, [2]int{launched, running})
	c.RequireUnmarked()
	watcher.Kept()
}
