//go:build karpenter

// Package karpenter runs the provider beside Karpenter's own controllers. Run it with make test-karpenter.
package karpenter

import (
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func TestMain(m *testing.M) { labtest.MainInNamespace(m, 4) }

var build = flag.String("karpenter", "karpenter", "the folder in .tools of the build to run")

type pool = lab.KwokPool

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

// start has Karpenter launch this many nodes for the workloads.
func (c cluster) start(first pool, nodes int, boot time.Duration, workloads ...string) cluster {
	c.Must(c.StartKarpenter(c.T.Context(), *build, boot))
	c.T.Cleanup(func() {
		if c.T.Failed() {
			c.T.Log(c.KarpenterLog())
		}
	})
	c.Install(append([]string{first.Manifest(), lab.Agent}, workloads...)...)
	c.Settled(nodes)
	return c
}

// fill leaves no room for another pod.
func (c cluster) fill(nodes int, boot time.Duration) cluster {
	return c.start(pool{Image: lab.Containerd}, nodes, boot, web(3*nodes))
}

func fullPool(t *testing.T, nodes int) cluster {
	return cluster{labtest.New(t)}.fill(nodes, time.Second)
}

// change returns at once, as Terraform does.
func (c cluster) change(p pool) { c.Install(p.Manifest()) }

// awaitDrift is for a test that plans by itself. An apply waits for Karpenter.
func (c cluster) awaitDrift() {
	c.Eventually("a node has drifted", func() bool { return len(c.PlanRoll(drifted()).Outdated) > 0 })
}

func drifted() labtest.Roll { return labtest.RollBy("karpenter", selection.NodeClaimDrift{}) }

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
		require.Equal(c.T, "true", node.Labels["karpenter.sh/initialized"], node.Name)
	}
}
