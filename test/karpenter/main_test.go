//go:build karpenter

// Package karpenter runs the provider beside Karpenter's own controllers. Run it with make test-karpenter.
package karpenter

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func TestMain(m *testing.M) { labtest.MainInNamespace(m, 4) }

// pool is NodePool "default", of nodes with four CPUs. Spec and template hold further fields, in flow style.
type pool struct {
	image                   lab.Image
	budgets, spec, template string
}

// leaveItToUs keeps Karpenter from rolling the pool itself, and leaves it free to consolidate.
const leaveItToUs = `{nodes: "0", reasons: [Drifted]}`

func (p pool) manifest() string {
	return fmt.Sprintf(`
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: default}
spec: {%s
  disruption: {consolidationPolicy: WhenEmpty, consolidateAfter: 0s, budgets: [%s]},
  template: {metadata: {labels: {%s: %s}}, spec: {%s
    nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default},
    requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [c-4x-amd64-linux]}]}}}
`, p.spec, p.budgets, lab.ImageLabel, p.image.ID, p.template)
}

// web has three pods to a node, and lets three go at once.
func web(replicas int) string {
	return strings.Replace(
		lab.Workload("web", replicas, max(0, replicas-3)),
		`image: "example.com/web:1"`,
		`image: "example.com/web:1", resources: {requests: {cpu: 1200m}}`,
		1,
	)
}

type cluster struct{ *labtest.Cluster }

// fill has Karpenter launch this many nodes, with no room for another pod.
func (c cluster) fill(nodes int, boot time.Duration) cluster {
	c.Must(c.StartKarpenter(c.T.Context(), boot))
	c.Install(pool{image: lab.Containerd, budgets: leaveItToUs}.manifest(), lab.Agent, web(3*nodes))
	c.Settled(nodes)
	return c
}

func fullPool(t *testing.T, nodes int) cluster {
	return cluster{labtest.New(t)}.fill(nodes, time.Second)
}

// change is what a second template does to the pool.
func (c cluster) change(p pool) {
	p.budgets = strings.TrimSuffix(leaveItToUs+", "+p.budgets, ", ")
	c.Install(p.manifest())
}

func rollOff(image lab.Image) labtest.Roll {
	return labtest.RollBy("karpenter", selection.Matching{Selector: labels.SelectorFromSet(labels.Set{lab.ImageLabel: image.ID})})
}

func (c cluster) claims() []*metav1.PartialObjectMetadata {
	claims, err := c.NodeClaims(c.T.Context())
	c.Must(err)
	return claims
}

// claimsCreated counts the provider's.
func (c cluster) claimsCreated() (count int) {
	for _, request := range c.Gateway.Writes() {
		if request.Method == "POST" && strings.HasSuffix(request.Path, "/nodeclaims") {
			count++
		}
	}
	return count
}

// requireRolled also requires that nothing of the provider's is left on a Node or a NodeClaim.
func (c cluster) requireRolled(image lab.Image, nodes int) {
	c.T.Helper()
	require.Equal(c.T, map[string]int{image.Runtime: nodes}, c.Runtimes())
	c.RequireUnmarked()
	c.Eventually("each claim has a node", func() bool { return len(c.claims()) == nodes })
	for _, claim := range c.claims() {
		require.NotRegexp(c.T, "kubecycle|do-not-disrupt", fmt.Sprint(claim.Annotations, claim.Labels), claim.Name)
	}
	for _, node := range c.AllNodes() {
		require.NotRegexp(c.T, "kubecycle|do-not-disrupt", fmt.Sprint(node.Annotations), node.Name)
	}
}
