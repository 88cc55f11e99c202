// Command terraform-provider-kubecycle is the plugin that Terraform and OpenTofu start.
package main

import (
	"cmp"
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	runtimedebug "runtime/debug"
	"syscall"

	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6/tf6server"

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
	// A roll holds every pod of the cluster for hours, and by default the heap would grow to twice that.
	if os.Getenv("GOGC") == "" {
		runtimedebug.SetGCPercent(40)
	}
	var options []tf6server.ServeOpt
	if *debug {
		options = append(options, tf6server.WithManagedDebug())
	}

	server := provider.NewServer(version)
	interruptOnSIGTERM(server)
	err := tf6server.Serve("registry.terraform.io/kubecycle/kubecycle", func() tfprotov6.ProviderServer { return server }, options...)
	if err != nil {
		log.Fatal(err)
	}
}

// interruptOnSIGTERM lets a run put its nodes back in service when a CI runner signals the whole process group.
// A second SIGTERM ends the process.
func interruptOnSIGTERM(server tfprotov6.ProviderServer) {
	terminated, restoreDefault := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	context.AfterFunc(terminated, func() {
		restoreDefault()
		_, _ = server.StopProvider(context.Background(), &tfprotov6.StopProviderRequest{}) // it never fails
	})
}
