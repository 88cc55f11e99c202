// Command terraform-provider-kubecycle is the plugin that Terraform and OpenTofu start.
package main

import (
	"context"
	"flag"
	"log"

	"github.com/hashicorp/terraform-plugin-framework/providerserver"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/provider"
)

// version is set at link time.
var version = "dev"

func main() {
	debug := flag.Bool("debug", false, "wait for a debugger such as delve")
	flag.Parse()

	err := providerserver.Serve(context.Background(), provider.New(version), providerserver.ServeOpts{
		Address: "registry.terraform.io/kubecycle/kubecycle",
		Debug:   *debug,
	})
	if err != nil {
		log.Fatal(err)
	}
}
