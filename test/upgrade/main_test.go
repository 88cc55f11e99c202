//go:build cluster

// Package upgrade shows that the built provider finishes what a release left half done.
//
// A recording holds every write that a release's binary made in one scenario. Replaying the
// first N of them on a new cluster leaves what kill -9 after the Nth would have left.
package upgrade

import (
	"flag"
	"testing"

	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

var (
	everyStep     = flag.Bool("every-step", false, "test every recorded step, not only the sample")
	clusters      = flag.Int("clusters", 2, "how many clusters to run side by side")
	releaseMirror = flag.String("record-release", "", "record the one release in this filesystem mirror; run it from that release's commit")
)

func TestMain(m *testing.M) {
	flag.Parse()
	labtest.Main(m, *clusters)
}
