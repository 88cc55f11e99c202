// Command demo runs the provider with the real Terraform CLI on a local cluster.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
)

func main() {
	stay := flag.Bool("stay", false, "start the cluster and leave it up, with no demo")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, *stay)
	interrupted := ctx.Err() != nil
	stop()
	switch {
	case interrupted:
		fmt.Println("\nThe local cluster is removed.")
	case err != nil:
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, stay bool) error {
	heading("Starting a local cluster: a real control plane, moto for AWS, and simulated nodes")
	cluster, err := lab.Start(ctx, lab.Options{})
	if err != nil {
		return err
	}
	defer cluster.Stop()
	d := &demo{Cluster: cluster}
	d.do(func() error { return cluster.StartAWS(ctx) })
	d.do(func() error { return cluster.GrantRoles(ctx) })
	if stay {
		d.stayUp(ctx)
		return d.err
	}
	d.rollback(ctx)
	d.forecast(ctx)
	d.teardown(ctx)
	d.migration(ctx)
	return d.err
}
