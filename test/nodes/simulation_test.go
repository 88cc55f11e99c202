//go:build nodes

package nodes

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
)

func TestASimulatedNodeFailsAMissingSocketAsARealOneDoes(t *testing.T) {
	t.Parallel()
	c := newCluster(t, today)
	c.AddNodes(lab.Containerd, "simulated")
	c.registered(c.addNode("real", cri.Containerd))
	mounting := func(name, source string) string {
		return strings.NewReplacer("aws-node", name, "{path: /var/run/dockershim.sock}", source, "ports: [{containerPort: 61678}]", "").Replace(cni)
	}
	c.Install(mounting("typed", "{path: /run/typed.sock, type: Socket}"), mounting("untyped", "{path: /run/untyped.sock}"))

	// Every pod is in ContainerCreating for a moment, so first see that this one stays there.
	c.Eventually("the kubelet refuses the mount", func() bool {
		events, err := c.Kube.CoreV1().Events(metav1.NamespaceSystem).List(t.Context(), metav1.ListOptions{FieldSelector: "reason=FailedMount"})
		require.NoError(t, err)
		return len(events.Items) > 0 && strings.Contains(events.Items[0].Message, "/run/typed.sock is not a socket")
	})
	for name, want := range map[string]string{"typed": "Pending ContainerCreating", "untyped": "Running CrashLoopBackOff"} {
		for _, node := range []string{"real", "simulated"} {
			c.Eventually(fmt.Sprintf("pod %s is %s on node %s", name, want, node), func() bool {
				return waitingState(c.PodOn(node, "k8s-app="+name).Status) == want
			})
		}
	}
}

func waitingState(status corev1.PodStatus) string {
	if waiting := status.ContainerStatuses[0].State.Waiting; waiting != nil {
		return string(status.Phase) + " " + waiting.Reason
	}
	return ""
}
