// Command terraform-provider-kubecycle is the plugin that Terraform and OpenTofu start.
package main

import (
	"cmp"
	"context"
	"flag"
	"log"
	"os"

	"github.com/hashicorp/terraform-plugin-framework/providerserver"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/provider"
)

// version is set at link time.
var version = "dev"

func main() {
	debug := flag.Bool("debug", false, "wait for a debugger such as delve")
	flag.Parse()
	// The framework logs lines for each entry of a map, and Terraform parses them even when it shows none.
	if cmp.Or(os.Getenv("TF_LOG"), os.Getenv("TF_LOG_PROVIDER"), os.Getenv("TF_LOG_SDK_FRAMEWORK")) == "" {
		_ = os.Setenv("TF_LOG_SDK_FRAMEWORK", "off")
	}

	err := providerserver.Serve(context.Background(), provider.New(version), providerserver.ServeOpts{
		Address: "registry.terraform.io/kubecycle/kubecycle",
		Debug:   *debug,
	})
	if err != nil {
		log.Fatal(err)
	}
}
