// Package lab is the local cluster of the demo and the tests: a real control plane, moto
// behind a proxy, and simulated nodes. It needs no root and talks only to loopback.
package lab

import (
	"context"
	"encoding/base64"
	"net/http"
	"sync"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
)

// Cluster is a control plane with simulated nodes and, once asked for, an AWS account.
type Cluster struct {
	*ControlPlane
	Nodes *Nodes
	// Gateway is the provider's way in. It takes the users' tokens, and EKS tokens as the Applier's.
	Gateway *Gateway
	// AWS is nil before StartAWS.
	AWS *awsproxy.Proxy

	stop  context.CancelFunc
	fleet *fleet
	// controllers ends each running stand-in.
	controllers map[Controller]func()
}

var silenceClientGo = sync.OnceFunc(func() { klog.SetLogger(logr.Discard()) })

// Start returns a cluster with no nodes.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	silenceClientGo()
	plane, err := StartControlPlane(ctx, options)
	if err != nil {
		return nil, err
	}
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	cluster := &Cluster{ControlPlane: plane, stop: stop, controllers: map[Controller]func(){}}
	if cluster.Nodes, err = startNodes(running, plane.API); err == nil {
		cluster.Gateway, err = plane.NewGateway()
	}
	if err != nil {
		cluster.Stop()
		return nil, err
	}
	cluster.Gateway.authenticate = cluster.exchangeEKSToken
	return cluster, nil
}

// StartAWS starts moto and the proxy, unless they run already. From then on every
// instance with one of the lab's images is a node for as long as it runs.
func (c *Cluster) StartAWS(ctx context.Context) error {
	if c.AWS != nil {
		return nil
	}
	ports, err := freePorts(c.options.Host, 1)
	if err != nil {
		return err
	}
	moto := "http://" + c.options.Host + ":" + ports[0]
	if err := c.run("env", "moto_server", "--host", c.options.Host, "--port", ports[0]); err != nil {
		return err
	}
	err = c.await(ctx, func(context.Context) error {
		response, err := http.Get(moto + "/moto-api/")
		if err != nil {
			return err
		}
		return response.Body.Close()
	})
	if err != nil {
		return err
	}
	c.AWS = awsproxy.Start(moto, awsproxy.Backing{
		Endpoint: c.Gateway.URL, Authority: base64.StdEncoding.EncodeToString(c.Certificate), Launch: c.launchNodeGroup, UpdateVPCCNI: c.InstallAddon,
	})
	c.fleet = startFleet(c)
	return c.GrantPolicies()
}

// Stop ends everything and removes every file.
func (c *Cluster) Stop() {
	c.StopControllers()
	c.stop()
	if c.AWS != nil {
		c.fleet.halt()
		c.AWS.Close()
	}
	if c.Gateway != nil {
		c.Gateway.Close()
	}
	c.ControlPlane.Stop()
}
