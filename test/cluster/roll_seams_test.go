//go:build cluster

package cluster_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/method"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// reimage is a method that exists only here: it upgrades a simulated machine where it stands.
type reimage struct {
	rollout.Basic
	nodes *lab.Nodes
}

func (m reimage) Procedure() step.Procedure {
	return step.NewProcedure("reimage",
		step.Admit(), step.Cordon(), step.Drain(), step.VerifyMoved(), step.Deregister(record.Drain),
		step.Update("reimaging", m.reimage), step.VerifyNode(), step.Uncordon(), step.VerifyWorkloads())
}

func (m reimage) reimage(ctx context.Context, _ *step.Cluster, open record.Record, _ step.MachineState) (wait.Problems, error) {
	return nil, m.nodes.Change(ctx, open.Name, func(machine *lab.Machine) { machine.Image = lab.Containerd })
}

// hasLabel is a gate that exists only here.
func hasLabel(moment gate.Moment) gate.Gate {
	return gate.Gate{Name: "has_label", At: moment, New: func(label string) gate.Check {
		return func(_ context.Context, _ gate.Cluster, subject gate.Subject) (wait.Problems, error) {
			if subject.Node == nil || subject.Node.Labels[label] != "" {
				return nil, nil
			}
			return nil, gate.Fails(wait.Problems{{Code: "unlabelled", Object: "Node " + subject.Node.Name, Cause: "lacks " + label}})
		}
	}}
}

func (c rollCluster) reimaging(o rollout.Spec) *rollout.Rollout {
	return method.Clients{}.Around(reimage{nodes: c.Nodes}, o)
}

func TestAMethodAndAGateAreAddedFromOutside(t *testing.T) {
	for moment, renewed := range map[gate.Moment]int{gate.BeforeNode: 0, gate.OnReplacement: 1, gate.AfterMove: 1} {
		t.Run(fmt.Sprint("moment ", moment), func(t *testing.T) {
			c, o := onMetal(t, "a", "b"), migration(external)
			run := func(asked ...gate.Definition) error {
				engine := c.reimaging(o.Spec)
				engine.KnownGates, engine.Gates = append(engine.KnownGates, hasLabel(moment)), asked
				return c.RunEngine(t.Context(), engine, rollout.AnyNode)
			}
			approval := gate.Definition{Name: "has_label", Argument: "approved"}
			require.ErrorContains(t, run(approval), "Node a lacks approved")
			if moment != gate.BeforeNode {
				require.ErrorContains(t, run(), "Node a lacks approved", "the record holds the gate")
			}
			require.Equal(t, renewed, c.Runtimes()[lab.Containerd.Runtime])

			for _, name := range c.NodeNames() {
				c.EditNode(name, func(node *corev1.Node) { node.Labels["approved"] = "yes" })
			}
			require.NoError(t, run(approval))
			c.requireMigrated(o, 2)
		})
	}
}

func TestAPodThatWillNotLeaveHoldsOnlyItsOwnSlot(t *testing.T) {
	// A plan foresees the annotation, so that node goes last. It cannot foresee the finalizer.
	for name, stuck := range map[string]struct{ node, metadata string }{
		"annotation on the first node": {"a", `annotations: {karpenter.sh/do-not-disrupt: "true"}`},
		"finalizer after the canary":   {"c", "finalizers: [example.com/hold]"},
	} {
		t.Run(name, func(t *testing.T) {
			c, o := onMetal(t, "a", "b", "c", "d", "e"), migration(external)
			c.Install(lab.Workload("web", 5, 2))
			c.Settled(5)
			c.Install(fmt.Sprintf("---\n{apiVersion: v1, kind: Pod, metadata: {name: stuck, namespace: shop, %s}, "+
				"spec: {nodeName: %s, containers: [{name: c, image: c}]}}", stuck.metadata, stuck.node))
			o.MaxUnavailable, o.Drain.EvictUnmanagedPods = new(intstr.FromInt32(2)), true
			watcher := c.Watch(labtest.Promises{Budgets: map[string]int{"web": 2}, MinInService: 3})
			result := make(chan error, 1)
			go func() { result <- c.RunEngine(t.Context(), c.reimaging(o.Spec), rollout.AnyNode) }()

			c.Eventually("the other four are back in service", func() bool {
				return len(slices.DeleteFunc(c.AllNodes(), func(node *corev1.Node) bool {
					return node.Status.NodeInfo.ContainerRuntimeVersion == lab.Containerd.Runtime && !node.Spec.Unschedulable && kube.NodeReady(node)
				})) == 1
			})
			require.Equal(t, lab.Docker.Runtime, c.Node(stuck.node).Status.NodeInfo.ContainerRuntimeVersion)
			_, err := c.Kube.CoreV1().Pods("shop").Patch(t.Context(), "stuck", "application/merge-patch+json",
				[]byte(`{"metadata":{"annotations":null,"finalizers":null}}`), metav1.PatchOptions{})
			c.Must(err)
			require.NoError(t, <-result)
			c.requireMigrated(o, 5)
			watcher.Kept()
		})
	}
}
