package lab

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"

	"k8s.io/client-go/util/cert"

	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
)

const realBalancerController Controller = "the real AWS Load Balancer Controller"

// StartBalancerController runs the AWS Load Balancer Controller itself until the next Reset. No webhook of its own is registered.
func (c *Cluster) StartBalancerController(ctx context.Context, network *Network) error {
	program, err := Tool("load-balancer-controller", "controller")
	if err != nil {
		return err
	}
	if err := c.applyDefinitions(ctx, filepath.Join(program, "..", "..", "crds")); err != nil {
		return err
	}
	err = c.await(ctx, func(ctx context.Context) error {
		_, err := c.objects(ctx, targetGroupBindings)
		return err
	})
	certificate, key, certErr := cert.GenerateSelfSignedCertKey("localhost", nil, nil)
	ports, portErr := freePorts(c.options.Host, 1)
	err = errors.Join(err, certErr, portErr, os.WriteFile(c.path("webhook.crt"), certificate, 0o600), os.WriteFile(c.path("webhook.key"), key, 0o600))
	if err != nil {
		return err
	}
	cmd := exec.Command(program, "--kubeconfig="+c.Kubeconfig(), "--cluster-name="+network.Cluster, "--aws-region="+awsproxy.Region, "--aws-vpc-id="+network.VPC,
		"--webhook-cert-dir="+c.path(""), "--webhook-cert-file=webhook.crt", "--webhook-key-file=webhook.key", "--webhook-bind-port="+ports[0],
		"--metrics-bind-addr=0", "--health-probe-bind-addr=0", "--enable-leader-election=false",
		"--enable-shield=false", "--enable-waf=false", "--enable-wafv2=false",
		"--feature-gates=ALBGatewayAPI=false,NLBGatewayAPI=false,LBCapacityReservation=false")
	cmd.Env = append(Environment(), "AWS_ENDPOINT_URL="+c.AWS.URL, "AWS_ACCESS_KEY_ID="+awsproxy.InsideKey, "AWS_SECRET_ACCESS_KEY=lab")
	process, err := StartProcess(cmd, c.path("load-balancer-controller.log"))
	if err == nil {
		c.controllers[realBalancerController] = process.Kill
	}
	return err
}

// applyDefinitions installs the CRDs in a folder.
func (c *Cluster) applyDefinitions(ctx context.Context, folder string) error {
	files, err := filepath.Glob(filepath.Join(folder, "*.yaml"))
	for _, file := range files {
		manifest, unread := os.ReadFile(file)
		err = errors.Join(err, unread, c.Apply(ctx, string(manifest)))
	}
	return err
}
