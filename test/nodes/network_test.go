//go:build nodes && peers

package nodes

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
)

const coreDNS = `
{apiVersion: v1, kind: ServiceAccount, metadata: {name: coredns, namespace: kube-system}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: coredns}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: coredns, namespace: kube-system}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: coredns, namespace: kube-system}
data:
  Corefile: |
    cluster.local:53 {
      health {
        lameduck 5s
      }
      ready
      kubernetes
    }
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: coredns, namespace: kube-system}
spec:
  replicas: 2
  selector: {matchLabels: {k8s-app: kube-dns}}
  template:
    metadata: {labels: {k8s-app: kube-dns}}
    spec:
      serviceAccountName: coredns
      dnsPolicy: Default
      containers:
      - name: coredns
        image: "` + registry + `/coredns:1"
        command: [/coredns, -conf, /etc/coredns/Corefile]
        readinessProbe: {httpGet: {path: /ready, port: 8181}, periodSeconds: 1, timeoutSeconds: 10}
        volumeMounts: [{name: config, mountPath: /etc/coredns}]
      volumes: [{name: config, configMap: {name: coredns}}]
---
apiVersion: v1
kind: Service
metadata: {name: kube-dns, namespace: kube-system}
spec: {clusterIP: 10.96.0.10, selector: {k8s-app: kube-dns}, ports: [{name: dns, port: 53, protocol: UDP}, {name: dns-tcp, port: 53}]}
`

// shopper is moved like any other workload. It sends a DNS query again after a second, as the kernel does a SYN.
const shopper = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: shopper, namespace: shop}
spec:
  selector: {matchLabels: {app: shopper}}
  template:
    metadata: {labels: {app: shopper}}
    spec:
      dnsConfig: {options: [{name: timeout, value: "1"}]}
      containers: [{name: client, image: "` + box + `", args: [load, "http://web.shop.svc.cluster.local."]}]
`

var rangesMade atomic.Int32

// network is a cluster with kube-proxy on each node, and a range for its pods that no other cluster has.
type network struct {
	*cluster
	podRange string
	machines map[string]*machine
}

func newNetwork(t *testing.T) *network {
	podRange := fmt.Sprintf("10.%d.0.0/16", 200+rangesMade.Add(1))
	n := &network{cluster: newClusterWith(t, lab.Options{Kubernetes: today, PodRange: podRange}), podRange: podRange, machines: map[string]*machine{}}
	t.Cleanup(n.explainFailure)
	return n
}

// join starts a node. Flags are further ones of its kubelet.
func (n *network) join(name, flags string) {
	m := newMachine(n.T, today, name, cri.Containerd)
	n.machines[name] = m
	n.configure(m)
	m.write("/etc/kubernetes/flags", m.read("/etc/kubernetes/flags")+" --cluster-dns=10.96.0.10 --cluster-domain=cluster.local "+flags)
	m.run("sh", "-c", "mkdir -p /opt/cni /lib/modules && ln -s /usr/lib/cni /opt/cni/bin")
	m.routeByDefault()
	m.run("systemctl", "enable", "--now", "kubelet", "kube-proxy")
}

// routeByDefault tells a CNI which interface to use. The gateway has no way out.
func (m *machine) routeByDefault() { m.run("ip", "route", "add", "default", "via", gateway) }

// flannel is the vendor's manifest, with this cluster's range and a backend.
func (n *network) flannel(backend string) string {
	manifest, err := os.ReadFile(tools("images", "flannel", "kube-flannel.yml"))
	n.Must(err)
	return strings.NewReplacer("10.244.0.0/16", n.podRange, `"Type": "vxlan"`, backend).Replace(string(manifest))
}

// explainFailure logs the pods that are not Ready, and their last words.
func (n *network) explainFailure() {
	if !n.T.Failed() {
		return
	}
	pods, _ := n.API.CoreV1().Pods("").List(context.Background(), metav1.ListOptions{})
	for _, pod := range pods.Items {
		if !kube.PodReady(&pod) {
			n.T.Logf("pod %s on %s: %s", pod.Name, pod.Spec.NodeName, kube.WhyNotReady(&pod))
		}
	}
}

// traffic counts the lines of every pod that shopper has had.
type traffic struct {
	mu       sync.Mutex
	followed map[string]bool
	answered int
	failed   []string
}

// sendRequests starts DNS, the workload and its client on these nodes. It counts from when the client has had 60 answers in a row.
func (n *network) sendRequests(nodes int) *traffic {
	n.Settled(nodes)
	n.Install(coreDNS, web)
	n.Settled(nodes)
	n.Install(shopper)
	seen := &traffic{followed: map[string]bool{}}
	pods, err := n.API.CoreV1().Pods("shop").Watch(n.T.Context(), metav1.ListOptions{LabelSelector: "app=shopper"})
	n.Must(err)
	go func() {
		for event := range pods.ResultChan() {
			if pod, ok := event.Object.(*corev1.Pod); ok && pod.Status.Phase == corev1.PodRunning && !seen.followed[pod.Name] {
				seen.followed[pod.Name] = true
				go n.follow(pod, seen)
			}
		}
	}()
	n.Eventually("the client gets answers", func() bool {
		answered, failed := seen.count()
		if len(failed) > 0 {
			seen.reset()
		}
		return len(failed) == 0 && answered > 60
	})
	seen.reset()
	return seen
}

func (n *network) follow(pod *corev1.Pod, seen *traffic) {
	log, err := n.API.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{Follow: true}).Stream(n.T.Context())
	if err != nil {
		seen.note("failed to read the log of " + pod.Name + ": " + err.Error())
		return
	}
	defer func() { _ = log.Close() }()
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if line := lines.Text(); strings.HasPrefix(line, "slow") {
			n.T.Log(pod.Spec.NodeName, line)
		} else {
			seen.note(line)
		}
	}
}

func (t *traffic) note(line string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if strings.HasPrefix(line, "failed") {
		t.failed = append(t.failed, line)
	} else {
		t.answered++
	}
}

func (t *traffic) count() (answered int, failed []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.answered, t.failed
}

func (t *traffic) reset() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.answered, t.failed = 0, nil
}

// tally waits for ten more seconds of requests, so that those under way have timed out. Then it logs the figures, and counts afresh.
func (n *network) tally(seen *traffic, what string) (failed []string) {
	answered, failed := seen.count()
	sent := answered + len(failed)
	n.Eventually("the client goes on", func() bool {
		answered, failed = seen.count()
		return answered+len(failed) > sent+100
	})
	n.T.Logf("%s: %d of %d requests failed", what, len(failed), answered+len(failed))
	seen.reset()
	return failed
}

func (n *network) requireNoneLost(seen *traffic, what string) {
	n.T.Helper()
	require.Empty(n.T, n.tally(seen, what), what)
}
