//go:build nodes

package nodes

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
)

const cniPods = "k8s-app=aws-node"

// cni is lab.CNI with a program behind it, and with the host port that the VPC CNI has.
const cni = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: aws-node, namespace: kube-system}
spec:
  selector: {matchLabels: {k8s-app: aws-node}}
  template:
    metadata: {labels: {k8s-app: aws-node}}
    spec:
      hostNetwork: true
      priorityClassName: system-node-critical
      tolerations: [{operator: Exists}]
      containers:
      - name: aws-node
        image: "` + box + `"
        args: [cni]
        terminationMessagePolicy: FallbackToLogsOnError
        ports: [{containerPort: 61678}]
        readinessProbe: {httpGet: {port: 61678}, periodSeconds: 1, timeoutSeconds: 10}
        env: [{name: NODE_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}]
        volumeMounts:
        - {name: cni-net-dir, mountPath: /host/etc/cni/net.d}
        - {name: dockershim, mountPath: /var/run/dockershim.sock}
      volumes:
      - {name: cni-net-dir, hostPath: {path: /etc/cni/net.d}}
      - {name: dockershim, hostPath: {path: /var/run/dockershim.sock}}
`

// crashLoops waits until the node's CNI pod has failed again after a restart, and returns its last words.
func (c *cluster) crashLoops(node string) (message string) {
	c.T.Helper()
	c.Eventually("the CNI crash-loops on "+node, func() bool {
		pod := c.PodOn(node, cniPods)
		for _, status := range pod.Status.ContainerStatuses {
			if last := status.LastTerminationState.Terminated; last != nil && status.RestartCount > 0 && !kube.PodReady(pod) {
				message = last.Message
			}
		}
		return strings.Contains(message, "cannot reach the container runtime")
	})
	return message
}

func TestControlWithoutTheProviderTheCNIBreaksOnOneRuntimeOrTheOther(t *testing.T) {
	t.Parallel()
	c := newCluster(t, withDockershim)
	c.Install(cni)
	old, fresh := c.addNode("docker", cri.Docker), c.addNode("containerd", cri.Containerd)
	c.registered(old, fresh)

	require.Contains(t, c.crashLoops(fresh.name), "dial unix /var/run/dockershim.sock")
	c.Eventually("the Docker node is Ready", func() bool { return kube.NodeReady(c.Node(old.name)) && kube.PodReady(c.PodOn(old.name, cniPods)) })
	require.False(t, kube.NodeReady(c.Node(fresh.name)), "a node with no CNI")

	_, err := c.Kube.AppsV1().DaemonSets(metav1.NamespaceSystem).Patch(t.Context(), "aws-node", types.StrategicMergePatchType, []byte(`{"spec": {
		"updateStrategy": {"type": "OnDelete"},
		"template": {"spec": {"volumes": [{"name": "dockershim", "hostPath": {"path": "/run/containerd/containerd.sock"}}]}}}}`), metav1.PatchOptions{})
	c.Must(err)
	c.Eventually("the controller has seen the new socket", func() bool {
		set := c.DaemonSets()["aws-node"]
		return set.Status.ObservedGeneration == set.Generation
	})
	c.Must(c.Kube.DeletePod(t.Context(), c.PodOn(fresh.name, cniPods)))
	c.Must(c.Kube.DeletePod(t.Context(), c.PodOn(old.name, cniPods)))

	require.Contains(t, c.crashLoops(old.name), "unknown service runtime.v1.RuntimeService")
	c.Eventually("the containerd node is Ready", func() bool { return kube.NodeReady(c.Node(fresh.name)) })
}
