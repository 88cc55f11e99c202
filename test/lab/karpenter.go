package lab

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// ImageLabel holds, in a NodePool's template, the ID of the Image that its nodes boot.
const ImageLabel = "lab/image"

const realKarpenter Controller = "the real Karpenter"

var kwokNodeClasses = schema.GroupVersionResource{Group: "karpenter.kwok.sh", Version: "v1alpha1", Resource: "kwoknodeclasses"}

// StartKarpenter runs Karpenter's own controllers until the next Reset, with a KWOKNodeClass "default" whose machines
// take this long to boot. Its kwok cloud only creates Nodes, and the simulated kubelets take those over.
func (c *Cluster) StartKarpenter(ctx context.Context, boot time.Duration) error {
	program, err := Tool("karpenter", "karpenter")
	if err != nil {
		return err
	}
	if err := c.installKarpenter(ctx, filepath.Join(program, "..", "..", "crds"), boot); err != nil {
		return err
	}
	cmd := exec.Command(program)
	cmd.Env = append(Environment(), "KUBECONFIG="+c.Kubeconfig(), "SYSTEM_NAMESPACE=kube-system", "DISABLE_LEADER_ELECTION=true",
		"METRICS_PORT=0", "HEALTH_PROBE_PORT=0", "FEATURE_GATES=StaticCapacity=true")
	process, err := StartProcess(cmd, c.path("karpenter.log"))
	if err != nil {
		return err
	}
	taken := map[string]bool{}
	c.keepReconciling(realKarpenter, func(ctx context.Context) error { return c.takeOverKwokNodes(ctx, taken) })
	stopKubelets := c.controllers[realKarpenter]
	c.controllers[realKarpenter] = func() { process.Kill(); stopKubelets() }
	return nil
}

func (c *Cluster) installKarpenter(ctx context.Context, definitions string, boot time.Duration) error {
	if err := c.applyDefinitions(ctx, definitions); err != nil {
		return err
	}
	return c.await(ctx, func(ctx context.Context) error {
		_, poolsErr := c.objects(ctx, nodePools)
		_, claimsErr := c.objects(ctx, nodeClaims)
		return errors.Join(poolsErr, claimsErr, c.Apply(ctx, fmt.Sprintf(
			"{apiVersion: %s, kind: KWOKNodeClass, metadata: {name: default}, spec: {nodeRegistrationDelay: %s}}", kwokNodeClasses.GroupVersion(), boot)))
	})
}

func (c *Cluster) takeOverKwokNodes(ctx context.Context, taken map[string]bool) error {
	nodes, err := c.API.nodes(ctx)
	if err != nil {
		return err
	}
	present := map[string]bool{}
	for _, node := range nodes {
		present[node.Name] = true
		if image := slices.IndexFunc(images, func(image Image) bool { return image.ID == node.Labels[ImageLabel] }); image >= 0 &&
			!taken[node.Name] && strings.HasPrefix(node.Spec.ProviderID, "kwok://") {
			machine := Machine{Name: node.Name, Image: images[image], Allocatable: node.Status.Allocatable, Detailed: true}
			c.Nodes.set(machine)
			taken[node.Name] = c.Nodes.Change(ctx, node.Name, func(*Machine) {}) == nil
		}
	}
	for name := range taken {
		if !present[name] && c.Nodes.Remove(ctx, name) == nil {
			delete(taken, name)
		}
	}
	return nil
}

// NodeClaims returns their metadata.
func (c *Cluster) NodeClaims(ctx context.Context) ([]*metav1.PartialObjectMetadata, error) {
	return c.objects(ctx, nodeClaims)
}
