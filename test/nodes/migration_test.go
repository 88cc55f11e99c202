//go:build nodes

package nodes

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/hook"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// web is a budgeted workload behind a Service. It keeps off the client's node, so that every request crosses nodes.
const web = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: NotIn, values: [client]}]}]
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - {weight: 100, podAffinityTerm: {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}}
      containers:
      - name: web
        image: "` + box + `"
        args: [serve]
        env: [{name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
        readinessProbe: {httpGet: {port: 8080}, periodSeconds: 1, timeoutSeconds: 10}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web, namespace: shop}
spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: shop}
spec: {clusterIP: 10.96.0.80, selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}
`

const client = `
apiVersion: v1
kind: Pod
metadata: {name: client, namespace: shop, labels: {role: client}}
spec:
  nodeName: client
  restartPolicy: Never
  containers: [{name: client, image: "` + box + `", args: [call, "http://10.96.0.80"]}]
`

// drained waits for one of the machines to be cordoned and empty, which is the operator's cue to replace it.
func (c *cluster) drained(apply *lab.Process, machines []*machine) (found *machine) {
	c.T.Helper()
	c.Eventually("a node is drained", func() bool {
		require.NoError(c.T, apply.Err(), apply.Output())
		for _, m := range machines {
			cordoned := c.Node(m.name).Spec.Unschedulable
			pods, err := c.Kube.PodsOn(c.T.Context(), m.name)
			c.Must(err)
			if cordoned && !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.Labels["app"] != "" }) {
				found = m
			}
		}
		return found != nil
	})
	return found
}

// callWeb starts the workload on a cluster of three nodes, and returns the pod that keeps calling it.
func (c *cluster) callWeb(caller *machine) *corev1.Pod {
	c.Settled(3)
	c.Install(web)
	c.Settled(3)
	c.Eventually("the Service answers", func() bool {
		_, err := caller.try("busybox", "wget", "-qO-", "http://10.96.0.80")
		return err == nil
	})
	c.Install(client)
	c.Eventually("the client calls", func() bool { return kube.PodReady(c.PodOn(caller.name, "role=client")) })
	return c.PodOn(caller.name, "role=client")
}

func TestMigrationFromDockerToContainerdDropsNoRequest(t *testing.T) {
	t.Parallel()
	c := newCluster(t, withDockershim)
	c.Install(cni)
	// The client's node stays on Docker, so it needs the CNI's old socket to the end.
	caller := c.addNode("client", cri.Docker, "kube-proxy")
	old := []*machine{c.addNode("worker-1", cri.Docker), c.addNode("worker-2", cri.Docker)}
	tf := c.Terraform(`
resource "kubecycle_cni_daemonset" "aws_node" {
  name              = "aws-node"
  container_runtime = "containerd"
}
resource "kubecycle_node_runtime_migration" "this" {
  runtime             = "containerd"
  method              = "external"
  node_selector       = { pool = "worker" }
  wait_for_daemonsets = [kubecycle_cni_daemonset.aws_node.ref]
  timeouts            = { create = "10m" }
}`)
	calling := c.callWeb(caller)
	watcher := c.Watch(labtest.Promises{CNI: cniPods, Budgets: map[string]int{"web": 1}, MinInService: 2})

	apply := tf.Background("apply", "-auto-approve")
	for i := 1; len(old) > 0; i++ {
		next := c.drained(apply, old)
		old = slices.DeleteFunc(old, func(m *machine) bool { return m == next })
		c.removeNode(next)
		fresh := c.addNode(fmt.Sprint("worker-", 2+i), cri.Containerd)
		c.registered(fresh)
		c.Eventually("the CNI has configured "+fresh.name, func() bool { return fresh.has("/etc/cni/net.d/10-standin.conflist") })
	}
	code, output := apply.Wait()
	require.Zero(t, code, output)
	watcher.Kept()
	tf.EmptyPlan()

	for _, pod := range c.Pods(cniPods) {
		require.True(t, kube.PodReady(pod), pod.Name)
		require.Zero(t, pod.Status.ContainerStatuses[0].RestartCount, pod.Name)
	}
	// Where the control crashes.
	c.Must(c.Kube.DeletePod(t.Context(), c.PodOn(caller.name, cniPods)))
	c.Eventually("a recreated CNI pod works on Docker", func() bool { return kube.PodReady(c.PodOn(caller.name, cniPods)) })

	calls := c.logOf(calling)
	require.NotContains(t, calls, "failed")
	require.Regexp(t, `(?s)^answered worker-[12]\n.*answered worker-[34]\n$`, calls)
	require.True(t, kube.PodReady(c.PodOn(caller.name, "role=client")), "the client still calls")
	t.Logf("%d requests", strings.Count(calls, "\n"))
}

func TestARolloutWaitsForTheHookOnEachReplacement(t *testing.T) {
	t.Parallel()
	c := newCluster(t, today)
	c.Install(strings.Replace(cni, "hostPath: {path: /var/run/dockershim.sock}", "hostPath: {path: /run/containerd/containerd.sock}", 1))
	old := []*machine{c.addNode("old-1", cri.Containerd), c.addNode("old-2", cri.Containerd)}
	c.Settled(2)
	time.Sleep(time.Second) // creation times are whole seconds
	tf := c.Terraform(
		nodeHook("setup", box, onHost(`case $(hostname) in new-*) until [ -e /etc/go-ahead ]; do sleep 0.2; done; esac; touch /etc/hook-ran`)) + fmt.Sprintf(`
resource "kubecycle_node_rollout" "this" {
  created_before      = %q
  method              = "external"
  wait_for_daemonsets = [kubecycle_node_hook.setup.ref]
  timeouts            = { create = "10m" }
}`, time.Now().UTC().Format(time.RFC3339)),
	)

	apply := tf.Background("apply", "-auto-approve")
	for i := 1; len(old) > 0; i++ {
		next := c.drained(apply, old)
		old = slices.DeleteFunc(old, func(m *machine) bool { return m == next })
		c.removeNode(next)
		fresh := c.addNode(fmt.Sprint("new-", i), cri.Containerd)
		c.registered(fresh)
		c.Eventually("only the hook is missing", func() bool {
			node := c.Node(fresh.name)
			return kube.NodeReady(node) && kube.PodReady(c.PodOn(fresh.name, cniPods)) &&
				!slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule })
		})
		c.PodOn(fresh.name, hook.Label)

		time.Sleep(10 * time.Second) // several of the rollout's polls
		require.NoError(t, apply.Err(), "the rollout ended before the hook had")
		for _, m := range old {
			require.False(t, c.Node(m.name).Spec.Unschedulable, "the rollout went on before the hook had ended")
		}
		require.False(t, fresh.has("/etc/hook-ran"))
		fresh.write("/etc/go-ahead", "")
	}
	code, output := apply.Wait()
	require.Zero(t, code, output)
	tf.EmptyPlan()
}
