//go:build peers

// Package peers_test runs the provider beside other projects' own programs.
package peers_test

import (
	"testing"

	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func TestMain(m *testing.M) { labtest.MainInNamespace(m, 3) }
