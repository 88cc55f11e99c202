//go:build cluster || slow

// Package cluster_test holds the tests of the engines on a real control plane. They are one package so that they share one binary
// and one pool of clusters. A file's name begins with its subject. Those with the tag slow are left out of make test.
package cluster_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func TestMain(m *testing.M) {
	terraform, err := lab.Tool("env", "terraform")
	if err == nil {
		err = os.Setenv("TF_ACC_TERRAFORM_PATH", terraform)
	}
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	labtest.Main(m, 6)
}
