//go:build cluster

// Package groups_test rolls nodes as they run on AWS: behind load balancers, in several zones, beside Cluster Autoscaler, and
// from one group to another.
package groups_test

import (
	"testing"

	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func TestMain(m *testing.M) { labtest.Main(m, 6) }
