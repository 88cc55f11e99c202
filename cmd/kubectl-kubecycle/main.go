// Command kubectl-kubecycle checks drains, and shows and steers rolls, as a plugin of kubectl.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // as in kubectl

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kubectl"
)

// version is set by the build.
var version = "dev"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := kubectl.Run(ctx, version, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}
