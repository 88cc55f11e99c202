//go:build slow

package cluster_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

const bothCNIs = "k8s-app in (aws-node, cilium)"

// switching is the example on a group of nodes that run the VPC CNI and a workload.
type switching struct {
	*labtest.Cluster
	tf      *labtest.Terraform
	watcher *labtest.Watcher
	size    int
	// split keeps the pods of a check from reaching each other while any node runs Cilium.
	split atomic.Bool
}

func startSwitching(t *testing.T, size int, overrides string) *switching {
	s := &switching{Cluster: labtest.NewWithAWS(t), size: size}
	s.DockerFleet(size)
	s.Install(lab.CNIAccess)
	s.Nodes.Behave(lab.PlayChecks(nil, func(lab.Machine) bool {
		return !s.split.Load() || len(s.Pods("k8s-app=cilium")) == 0
	}))
	s.tf = example(s.Cluster, "switch-cni", overrides)
	s.watcher = s.Watch(labtest.Promises{CNI: bothCNIs, Budgets: map[string]int{"web": 2}, MinInService: size, DrainFirst: true})
	return s
}

// reach applies a stage, after which this many nodes run Cilium and the others the VPC CNI.
func (s *switching) reach(stage string, onCilium int) {
	s.T.Helper()
	s.tf.Apply("-var=stage=" + stage)
	s.Settled(s.size)
	require.Len(s.T, s.Pods("k8s-app=cilium"), onCilium, stage)
	require.Len(s.T, s.Pods(labtest.CNISelector), s.size-onCilium, stage)
}

func TestTheExampleSwitchesStageByStage(t *testing.T) {
	s := startSwitching(t, 3, "")
	s.Must(os.WriteFile(filepath.Join(s.tf.Dir, "adoption.tf"), []byte(adoption), 0o600))
	plan := s.tf.Plan()
	for _, phrase := range []string{
		"kube-system/aws-node keeps 3 nodes", "stays NotReady until it does", "No healthy pod restarts",
		`old_nodes = "kubecycle.io/cni=kube-system.aws-node"`, "Up to 1 node planned for renewal by auto_scaling",
	} {
		require.Contains(t, plan, phrase)
	}
	require.NotContains(t, plan, "depends_on")
	require.Contains(t, plan, "Unless the new CNI is set to keep it, the switch loses SNAT")
	s.reach("canary", 1)
	require.Regexp(t, `is under way.* keeps 2 nodes: .* and has 1 node: `, s.tf.Plan())
	s.reach("all", 3)
	s.tf.Run("plan", "-detailed-exitcode", "-var=stage=all")
	s.reach("park", 3)
	require.Contains(t, s.tf.Fails("apply", "-auto-approve", "-var=stage=back"), "DaemonSet kube-system/aws-node is parked")
	s.reach("delete", 3)
	require.NotContains(t, s.DaemonSets(), "aws-node")
	require.NotContains(t, s.tf.Run("plan", "-detailed-exitcode", "-var=stage=delete"), "Warning")
	require.Contains(t, s.tf.Fails("apply", "-auto-approve", "-var=stage=back"), "there is nothing to go back to")
	s.watcher.Kept()
}

func TestTheExampleGoesBackFromParked(t *testing.T) {
	s := startSwitching(t, 2, "")
	s.reach("park", 2)
	s.reach("restore", 2)
	require.Contains(t, s.tf.Plan("-var=stage=back"), "Up to 2 nodes planned for renewal")
	s.reach("back", 0)
	s.tf.Run("plan", "-detailed-exitcode", "-var=stage=back")
	s.watcher.Kept()
}

func TestTheExampleGoesBackFromAFailedCanary(t *testing.T) {
	s := startSwitching(t, 2, `resource "kubecycle_node_rollout" "this" {
  checks = { network = { pod_network = { image = "busybox", timeout = "5s" } } }
}`)
	web := s.PodNames("app=web")
	s.split.Store(true)
	require.Contains(t, s.tf.Fails("apply", "-auto-approve"), "cannot connect to its pod")
	require.Equal(t, web, s.PodNames("app=web"))
	plan := s.tf.Plan("-var=stage=back")
	require.Contains(t, plan, "Up to 2 nodes planned for renewal", "the canary, and the node that it was launched for")
	s.reach("back", 0)
	_, running := s.Instances()
	require.Equal(t, 2, running)
	s.RequireUnmarked()
	s.tf.Run("plan", "-detailed-exitcode", "-var=stage=back")
	s.watcher.Kept()
}

func TestAPodThatTheRollRefusesLeavesEveryNodeItsCNI(t *testing.T) {
	s := startSwitching(t, 2, "")
	s.Install("---\n{apiVersion: v1, kind: Pod, metadata: {name: bare, namespace: shop}, spec: {containers: [{name: c, image: c}]}}")
	s.Eventually("the pod runs", func() bool { return len(s.Pods("!app,!k8s-app")) == 1 })
	before := s.PodNames(bothCNIs)
	require.Regexp(t, "reasons to refuse to start the roll.* shop/bare", s.tf.Plan("-var=stage=delete"))
	require.Contains(t, s.tf.Fails("apply", "-auto-approve", "-var=stage=delete"), "shop/bare")
	require.Equal(t, before, s.PodNames(bothCNIs))
	s.watcher.Kept()
}

func TestTheWayBackIsNotHeldByTheNetworkThatItLeaves(t *testing.T) {
	s := startSwitching(t, 2, "")
	s.Install(besideAgent)
	s.tf.Apply("-var=stage=all")
	s.Eventually("both nodes run Cilium", func() bool { return len(s.Pods("k8s-app=cilium")) == 2 })
	s.Nodes.Behave(lab.PlayChecks(nil, func(from lab.Machine) bool {
		return !slices.ContainsFunc(s.Pods("k8s-app=cilium"), func(pod *corev1.Pod) bool { return pod.Spec.NodeName == from.Name })
	}))
	s.tf.Apply("-var=stage=back")
	s.Eventually("no node runs Cilium", func() bool { return len(s.Pods("k8s-app=cilium")) == 0 })
	s.RequireUnmarked()
}

func TestTheNewCNILeavesAutoModeAndHybridNodesAlone(t *testing.T) {
	s := startSwitching(t, 1, "")
	s.watcher.Kept()
	s.Install(strings.Replace(lab.CNI, "[fargate]", "[fargate, hybrid, auto]", 1))
	for _, kind := range []string{"hybrid", "auto"} {
		s.Must(s.Nodes.Add(t.Context(), lab.Machine{Name: kind, Image: lab.Containerd, Labels: map[string]string{"eks.amazonaws.com/compute-type": kind}}))
	}
	s.Settled(3)
	s.tf.Apply("-target=helm_release.cilium")
	s.Settled(3)
	require.Empty(t, s.Pods("k8s-app=cilium"))
}

func TestACNIThatServesHybridNodesIsNotTakenFromThem(t *testing.T) {
	s := startSwitching(t, 1, "")
	s.watcher.Kept()
	s.Install(strings.Replace(lab.CNI, "[fargate]", "[fargate, hybrid]", 1))
	s.Must(s.Nodes.Add(t.Context(), lab.Machine{Name: "hybrid", Image: lab.Containerd, Labels: map[string]string{"eks.amazonaws.com/compute-type": "hybrid"}}))
	s.Install(strings.Replace(lab.OtherCNI, "      containers:", "      nodeSelector: {eks.amazonaws.com/compute-type: hybrid}\n      containers:", 1))
	s.Settled(2)
	require.Contains(t, s.tf.Fails("apply", "-auto-approve"), "is the CNI of hybrid nodes, which node_affinity would take from it: hybrid")
}
