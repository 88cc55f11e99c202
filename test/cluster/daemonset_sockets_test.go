//go:build cluster

package cluster_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// mounting is lab.CNI with these host paths in place of its socket.
func mounting(first string, others ...string) string {
	volumes := "{path: " + first + "}}"
	for i, other := range others {
		volumes += "\n      - {name: other-" + string(rune('a'+i)) + ", hostPath: {path: " + other + "}}"
	}
	return strings.Replace(lab.CNI, "{path: "+dockershim+"}}", volumes, 1)
}

func TestAnAgentWithOptionalSocketsGetsNoVariantAndNoAlarm(t *testing.T) {
	c := daemonSetCluster{labtest.New(t)}
	c.AddNodes(lab.Docker, "a")
	c.Install(mounting(containerd, "/var/run/docker.sock"))
	before := c.DaemonSets()["aws-node"].Spec.Template
	plan := c.apply(toContainerd)
	require.Len(t, c.DaemonSets(), 1)
	require.Equal(t, before, plan.Original.Spec.Template)
	require.False(t, plan.Notes().Has("mounts_docker_api"))
	require.True(t, c.plan(daemonset.Spec{Strategy: onDelete, Runtime: cri.CRIO}).Notes().Has("socket_not_served"))
}

func TestASplitCNIThatAlsoMountsDockersAPIStaysSplit(t *testing.T) {
	c := daemonSetCluster{labtest.New(t)}
	c.AddNodes(lab.Docker, "a")
	c.Install(mounting(dockershim, "/var/run/docker.sock"))
	c.Settled(1)
	require.Equal(t, containerd, c.apply(toContainerd).Socket())
	require.Contains(t, c.DaemonSets(), "aws-node-docker")
	require.Empty(t, c.pending(toContainerd))
}

func TestAsksForTheSocketOfCRIDockerd(t *testing.T) {
	const own = "/opt/dockerd/cri-dockerd.sock"
	c, image := daemonSetCluster{labtest.New(t)}, lab.Docker
	image.Sockets = []string{own}
	c.AddNodes(image, "a")
	c.Install(mounting(containerd))
	c.PodOn("a", cni)
	_, err := c.try(awsNode, toContainerd)
	require.ErrorContains(t, err, `sockets = { docker = "/run/cri-dockerd.sock" }`)

	c.EditNode("a", func(node *corev1.Node) {
		node.Annotations = map[string]string{"kubeadm.alpha.kubernetes.io/cri-socket": "unix://" + own}
	})
	_, err = c.try(awsNode, toContainerd)
	require.ErrorContains(t, err, `sockets = { docker = "`+own+`" }`)
	require.Empty(t, c.Changes())

	spec := toContainerd
	spec.Sockets = map[cri.Runtime]string{cri.Docker: own}
	c.apply(spec)
	c.Settled(1)
}
