package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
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

// LeaveDrift is the budget that keeps Karpenter from rolling a pool itself.
const LeaveDrift = `{nodes: "0", reasons: [Drifted]}`

// KwokPool is NodePool "default", with Karpenter's own settings for consolidation. It lists no instance type, and allows up to four CPUs.
// The texts hold further entries in flow style, and each but Budgets ends with a comma.
type KwokPool struct {
	Image                                 Image
	Budgets, Spec, Template, Requirements string
}

// Manifest has the default budget unless Budgets gives others.
func (p KwokPool) Manifest() string {
	return fmt.Sprintf(`
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: default}
spec: {%s
  disruption: {consolidateAfter: 0s, budgets: [%s]},
  template: {metadata: {labels: {%s: %s}}, spec: {%s
    nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default},
    requirements: [%s
      {key: kubernetes.io/arch, operator: In, values: [amd64]}, {key: kubernetes.io/os, operator: In, values: [linux]},
      {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}, {key: karpenter.kwok.sh/instance-cpu, operator: Lt, values: ["5"]}]}}}
`, p.Spec, cmp.Or(p.Budgets, `{nodes: "10%"}, `+LeaveDrift), ImageLabel, p.Image.ID, p.Template, p.Requirements)
}

// StartKarpenter runs the controllers of one of the Makefile's builds of Karpenter until the next Reset, with a KWOKNodeClass "default"
// whose machines take this long to boot. Its kwok cloud only creates Nodes, and the simulated kubelets take those over.
func (c *Cluster) StartKarpenter(ctx context.Context, build string, boot time.Duration) error {
	program, err := Tool(build, "karpenter")
	if err != nil {
		return err
	}
	if err := c.installKarpenter(ctx, filepath.Join(program, "..", "..", "crds"), boot); err != nil {
		return err
	}
	process, err := c.startKarpenter(program, "FEATURE_GATES=StaticCapacity=true")
	if err != nil {
		return err
	}
	taken := map[string]bool{}
	c.keepReconciling(realKarpenter, func(ctx context.Context) error { return c.takeOverKwokNodes(ctx, taken) })
	stopKubelets := c.controllers[realKarpenter]
	c.controllers[realKarpenter] = func() { process.Kill(); stopKubelets() }
	return nil
}

func (c *Cluster) startKarpenter(program string, settings ...string) (*Process, error) {
	cmd := exec.Command(program)
	cmd.Env = append(Environment(), "KUBECONFIG="+c.Kubeconfig(), "SYSTEM_NAMESPACE=kube-system", "DISABLE_LEADER_ELECTION=true",
		"METRICS_PORT=0", "HEALTH_PROBE_PORT=0")
	cmd.Env = append(cmd.Env, settings...)
	return StartProcess(cmd, c.path("karpenter.log"))
}

// KarpenterLog is empty unless that has run.
func (c *Cluster) KarpenterLog() string {
	text, _ := os.ReadFile(c.path("karpenter.log"))
	return string(text)
}

func (c *Cluster) installKarpenter(ctx context.Context, definitions string, boot time.Duration) error {
	if err := c.applyDefinitions(ctx, definitions); err != nil {
		return err
	}
	return c.await(ctx, func(ctx context.Context) error {
		_, poolsErr := c.objects(ctx, nodePools)
		_, claimsErr := c.objects(ctx, nodeClaims)
		return errors.Join(poolsErr, claimsErr, c.Apply(ctx, KwokNodeClass(boot)))
	})
}

// KwokNodeClass is "default", whose machines take this long to boot.
func KwokNodeClass(boot time.Duration) string {
	return fmt.Sprintf("{apiVersion: %s, kind: KWOKNodeClass, metadata: {name: default}, spec: {nodeRegistrationDelay: %s}}", kwokNodeClasses.GroupVersion(), boot)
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
