package labtest

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
)

// Lease takes the Lease as the provider, holds it until the test ends, and returns it with its context.
func (c *Cluster) Lease() (context.Context, *kube.Lease) {
	c.T.Helper()
	ctx, lease, _ := c.HoldLease(c.Client, "test")
	return ctx, lease
}

// HoldLease is Lease for any client, such as c.Kube to play another run. Release ends it early, with WithLease's error.
func (c *Cluster) HoldLease(client *kube.Client, purpose string) (ctx context.Context, lease *kube.Lease, release func() error) {
	c.T.Helper()
	holding, stop := context.WithCancel(c.T.Context())
	taken, ended := make(chan struct{}), make(chan struct{})
	var err error
	go func() {
		defer close(ended)
		err = client.WithLease(holding, purpose, nil, func(working context.Context, held *kube.Lease) error {
			ctx, lease = working, held
			close(taken)
			<-holding.Done()
			return nil
		})
	}()
	release = func() error {
		stop()
		<-ended
		return err
	}
	c.T.Cleanup(func() { _ = release() })
	select {
	case <-taken:
	case <-ended:
		c.Must(err)
	}
	return ctx, lease, release
}

// ApplyDaemonSet is daemonset.Apply under a Lease of its own.
func ApplyDaemonSet(
	ctx context.Context, client *kube.Client, key types.NamespacedName, spec daemonset.Spec,
) (plan *daemonset.Plan, err error) {
	err = client.WithLease(ctx, "test", nil, func(ctx context.Context, lease *kube.Lease) error {
		plan, err = daemonset.Apply(ctx, lease, key, spec)
		return err
	})
	return plan, err
}
