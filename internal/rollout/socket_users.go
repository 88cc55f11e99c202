package rollout

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// socketUsers finds the DaemonSets that the roll does not wait for, and that mount a socket which the wanted runtime lacks.
func (s Spec) socketUsers(ctx context.Context, client *kube.Client) (wait.Problems, error) {
	wanted, ok := selection.Find[selection.Runtime](s.Criteria)
	if !ok {
		return nil, nil
	}
	var problems wait.Problems
	err := kube.Visit(ctx, "DaemonSets", client.AppsV1().DaemonSets("").List, metav1.ListOptions{}, func(ds *appsv1.DaemonSet) {
		breaking := cri.Breaking(&ds.Spec.Template.Spec, wanted.Want)
		if len(breaking) > 0 && !daemonset.IsVariant(ds) && !slices.Contains(s.WaitFor, daemonset.OriginalOf(ds)) {
			remedy := "Unless this apply does so already, adopt it with kubecycle_cni_daemonset and list its ref in wait_for_daemonsets."
			if breaking[0].Kind != cri.CRISocket {
				remedy = "Move it to a release or configuration for " + string(wanted.Want) + " first."
			}
			problems = append(problems, wait.Problem{
				Code: "socket_not_served", Object: "DaemonSet " + kube.Key(ds),
				Cause:  "mounts " + breaking[0].HostPath + ", which " + string(wanted.Want) + " does not serve",
				Remedy: remedy,
			})
		}
	})
	return problems, err
}
