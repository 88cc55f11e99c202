package main

import (
	"context"
	"fmt"
	"os"
	"text/tabwriter"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
)

func (d *demo) migration(ctx context.Context) {
	d.say("Last, a migration from Docker to containerd, beneath a CNI that mounts the runtime's socket")
	d.do(func() error { return d.Reset(ctx) })
	d.do(func() error { return d.StartDockerFleet(ctx, 3) })
	d.do(func() error { return d.SetImage(ctx, lab.Workers, lab.Containerd) })
	d.show(ctx)

	d.say("The configuration. The group's launch template already names a containerd image")
	configuration := d.example("runtime-migration")
	d.do(func() error { _, err := fmt.Println(configuration); return err })
	d.configure(ctx, "migration", configuration)
	d.terraform(ctx, "plan", "-out=migration.tfplan")

	d.say("One apply")
	d.terraform(ctx, "apply", "migration.tfplan")

	d.say("After")
	d.show(ctx)

	d.say("Nothing is left to do")
	d.terraform(ctx, "plan", "-detailed-exitcode")
}

// show prints each node with its CNI pod and its share of the workload.
func (d *demo) show(ctx context.Context) {
	d.do(func() error {
		client, err := kube.NewClient(d.REST(d.URL, lab.Admin))
		if err != nil {
			return err
		}
		nodes, err := client.Nodes(ctx, labels.Everything())
		if err != nil {
			return err
		}
		table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
		_, _ = fmt.Fprintln(table, "NODE\tRUNTIME\tCNI POD\tREADY\tSOCKET\tWEB PODS")
		for _, node := range nodes {
			pods, err := client.PodsOn(ctx, node.Name)
			if err != nil {
				return err
			}
			cni, web, socket := &corev1.Pod{}, 0, ""
			for _, pod := range pods {
				if pod.Labels["app"] == "web" && kube.PodReady(pod) {
					web++
				}
				for _, mount := range cri.Mounts(&pod.Spec) {
					cni, socket = pod, mount.HostPath
				}
			}
			_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%t\t%s\t%d\n", node.Name, node.Status.NodeInfo.ContainerRuntimeVersion, cni.Name, kube.PodReady(cni), socket, web)
		}
		return table.Flush()
	})
}
