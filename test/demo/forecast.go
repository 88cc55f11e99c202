package main

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
)

func (d *demo) forecast(ctx context.Context) {
	d.say("Next, a plan on a cluster like a real one: three zones, 80% full, with databases, GPUs and Jobs")
	d.do(func() error { return d.Reset(ctx) })
	d.do(func() error { return d.StartProduction(ctx) })
	for _, group := range lab.ProductionGroups {
		d.do(func() error { return d.SetImage(ctx, group, lab.Docker) })
	}
	d.do(func() error {
		nodes, err := d.API.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: lab.GroupLabel + "=" + lab.GeneralA})
		if err != nil {
			return err
		}
		fmt.Printf("Someone once labelled node %s by hand, and the Deployment shop/reports selects that label.\n\n", nodes.Items[0].Name)
		return d.AddPinnedWorkload(ctx, nodes.Items[0].Name)
	})
	d.do(func() error { return d.SettleProduction(ctx, lab.ProductionNodes) })

	d.say("What a drain would do to it, with no Terraform")
	d.kubecycle(ctx, 1, "check")
	d.say("The same in a plan")
	configuration := d.example("stateful-workloads")
	d.do(func() error { _, err := fmt.Println(configuration); return err })
	d.configure(ctx, "forecast", configuration)
	d.terraform(ctx, "plan")
}
