//go:build slow

package cluster_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
)

var (
	runs      = flag.Uint64("runs", 2, "how many rolls to disturb")
	firstSeed = flag.Uint64("seed", 0, "the first one's seed")
)

// The ways in which a node goes, each with the taint that announces it.
var departures = []struct {
	name, taint string
	scalesIn    bool
}{
	{name: "spot reclaim", taint: "aws-node-termination-handler/spot-itn"},
	{name: "spot reclaim with no notice"},
	{name: "scale-down", taint: "ToBeDeletedByClusterAutoscaler", scalesIn: true},
}

func TestChurnAndALongBrokenNodeStopNoRoll(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*runs; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 14))
			c, o := fleet(t, 5, map[string]string{lab.DetailedTag: "true"}), gatedRoll(alarm)
			c.AWS.Alarms.Set(alarm.Alarm, "OK")
			c.AddNodes(lab.Broken, "long-broken")
			o.MaxSurge, o.MaxUnavailable = new(intstr.FromInt(random.IntN(3))), new(intstr.FromInt(random.IntN(2)))
			if random.IntN(2) == 0 {
				o.Gates = append(o.Gates, gate.Soak(time.Second))
			}

			// Each departure follows a line of the roll's progress, so that all three fall within it.
			lines, disturbed := make(chan struct{}, 1000), make(chan int)
			go func() {
				count := 0
				for _, i := range random.Perm(len(departures)) {
					open := true
					for range 1 + random.IntN(4) {
						_, open = <-lines
					}
					if open && c.takeANode(t.Context(), random, departures[i].name, departures[i].taint, departures[i].scalesIn) {
						count++
					}
				}
				disturbed <- count
			}()
			engine := c.Engine(o)
			engine.Progress = func(event rollout.Event) {
				t.Log(event)
				if event.EventReason != "" {
					lines <- struct{}{}
				}
			}
			err := c.RunEngine(t.Context(), engine, rollout.AnyNode)
			close(lines)
			require.NotZero(t, <-disturbed)
			require.NoError(t, err)
			c.Eventually("only the long-broken node is not renewed", func() bool { return c.Runtimes()[lab.Containerd.Runtime] == 0 })
			require.Empty(t, c.PlanRoll(o).Pending())
		})
	}
}

// takeANode picks any: an old one, one in flight, or a replacement. It is NotReady for a while before it is gone.
func (c *gateCluster) takeANode(ctx context.Context, random *rand.Rand, how, taint string, scalesIn bool) bool {
	nodes := slices.DeleteFunc(c.AllNodes(), func(node *corev1.Node) bool {
		// An autoscaler keeps to the annotation that asks it to.
		kept := scalesIn && node.Annotations["cluster-autoscaler.kubernetes.io/scale-down-disabled"] != ""
		return kept || node.Spec.ProviderID == "" || !kube.NodeReady(node)
	})
	node := nodes[random.IntN(len(nodes))]
	c.T.Logf("%s of %s", how, node.Name)
	if taint != "" {
		c.Must(c.Kube.EditNode(ctx, kube.RefTo(node), tainting(taint)))
	}
	if c.Nodes.Change(ctx, node.Name, func(m *lab.Machine) { m.Dead = true }) != nil {
		return false // the roll has just terminated it
	}
	_ = wait.Sleep(ctx, time.Duration(500+random.IntN(2000))*time.Millisecond)
	instance := node.Spec.ProviderID[strings.LastIndex(node.Spec.ProviderID, "/")+1:]
	_, err := c.AWS.Inside.AutoScaling.TerminateInstanceInAutoScalingGroup(ctx,
		&autoscaling.TerminateInstanceInAutoScalingGroupInput{InstanceId: &instance, ShouldDecrementDesiredCapacity: &scalesIn})
	if err != nil { // it is detached
		_, err = c.AWS.Inside.EC2.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{instance}})
	}
	return err == nil
}
