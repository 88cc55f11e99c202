//go:build cluster

// Package outcomes_test rolls clusters by every method under default settings, and judges the roll only by what becomes of them.
// The times are scaled down, and nothing else.
package outcomes_test

import (
	"flag"
	"testing"

	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

var everyCell = flag.Bool("every-cell", false, "play the whole of each matrix, and not only a sample")

var karpenterBuild = flag.String("karpenter", "", "play only the method karpenter, beside this build in .tools")

func TestMain(m *testing.M) {
	if flag.Parse(); *karpenterBuild != "" {
		methods, methodsThatGoBack = []method{karpenter}, []method{karpenter}
		labtest.MainInNamespace(m, 6)
	}
	labtest.Main(m, 10)
}
