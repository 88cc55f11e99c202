package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
)

const rolloutWithAlarm = `resource "kubecycle_node_rollout" "workers" {
  method                = "auto_scaling"
  launch_template_drift = true
  soak                  = "5s"
  checks                = { errors = { cloudwatch_alarm = "checkout-5xx" } }
}
`

func (d *demo) rollback(ctx context.Context) {
	d.say("An AMI patch that turns out bad at the second node of four")
	d.do(func() error { return d.CreateGroup(ctx, lab.Group{Name: lab.Workers, Size: 4, Image: lab.Containerd}) })
	d.do(func() error { return d.Settle(ctx, 4) })
	d.do(func() error { return d.Apply(ctx, lab.Workload("web", 8, 6)) })
	d.do(func() error { return d.Settle(ctx, 4) })
	d.do(func() error { return d.SetImage(ctx, lab.Workers, lab.Containerd2) })
	d.do(func() error { _, err := fmt.Print(rolloutWithAlarm); return err })
	d.configure(ctx, "rollback", rolloutWithAlarm)

	playing, stop := context.WithCancel(ctx)
	defer stop()
	var bad atomic.Bool
	d.AWS.Alarms.Set("checkout-5xx", "OK")
	go d.playBadImage(playing, &bad)
	d.applyWhileWatching(ctx, false, func() { bad.Store(bad.Load() || len(d.newNodes(ctx)) > 1) })
	d.kubecycle(ctx, 0, "status")

	d.say("The launch template is reverted, and nothing else. The alarm is still ringing")
	d.do(func() error { return d.RevertImage(ctx, lab.Workers, lab.Containerd) })
	d.applyWhileWatching(ctx, true, func() {})
	d.kubecycle(ctx, 0, "history")
}

// newNodes has none if they cannot be read.
func (d *demo) newNodes(ctx context.Context) (names []string) {
	nodes, _ := d.API.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	for _, node := range nodes.Items {
		if node.Status.NodeInfo.ContainerRuntimeVersion == lab.Containerd2.Runtime {
			names = append(names, node.Name)
		}
	}
	return names
}

// playBadImage has the pods on the new image fail their probe, and the alarm ring while such a node is left.
func (d *demo) playBadImage(ctx context.Context, bad *atomic.Bool) {
	for ; ctx.Err() == nil; time.Sleep(time.Second) {
		d.Nodes.Behave(func(_ *corev1.Pod, machine lab.Machine, status *corev1.PodStatus) {
			if bad.Load() && machine.Image.ID == lab.Containerd2.ID {
				lab.FailProbe(status)
			}
		})
		d.AWS.Alarms.Set("checkout-5xx", map[bool]string{false: "OK", true: "ALARM"}[bad.Load() && len(d.newNodes(ctx)) > 0])
	}
}

// applyWhileWatching shows the status every few seconds, and then what Terraform has printed.
func (d *demo) applyWhileWatching(ctx context.Context, succeeds bool, meanwhile func()) {
	d.do(func() error {
		fmt.Println("\n$ terraform apply -auto-approve &")
		process, err := d.workspace.Start("apply", "-auto-approve")
		if err != nil {
			return err
		}
		defer process.Kill()
		for tick := 1; process.Err() == nil && ctx.Err() == nil; tick++ {
			time.Sleep(250 * time.Millisecond)
			meanwhile()
			if tick%16 == 0 {
				d.kubecycle(ctx, 0, "status")
			}
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		code, output := process.Wait()
		fmt.Print("\n" + output)
		if succeeds != (code == 0) {
			return errors.New("the apply did not end as it should")
		}
		return d.err
	})
}
