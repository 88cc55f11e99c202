// Package scenarios drives the built provider with a real CLI, as an operator would.
package scenarios

import (
	"testing"

	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func TestMain(m *testing.M) { labtest.Main(m, 3) }
