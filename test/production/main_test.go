//go:build cluster

// Package production_test rolls a cluster that is like a real one, and tests the parts of the lab that make it so.
package production_test

import (
	"testing"

	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func TestMain(m *testing.M) { labtest.Main(m, 1) }
