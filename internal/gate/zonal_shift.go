package gate

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// zonalShiftTaint is on the nodes of a zone that EKS has shifted the cluster away from.
const zonalShiftTaint = "eks-arc-zonal-shift/impaired-zone"

// noZonalShift starts no node while the other zones carry the whole load. A shift lasts for hours, so it is not waited for.
func noZonalShift() Gate {
	check := func(_ context.Context, _ Cluster, subject Subject) (wait.Problems, error) {
		for _, node := range subject.Nodes {
			if slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == zonalShiftTaint }) {
				return nil, Fails(wait.Problems{{
					Code: "zonal_shift", Object: "Node " + node.Name, Cause: "has the taint " + zonalShiftTaint + ", so a zonal shift is under way",
					Remedy: "Apply again once the shift has ended.",
				}})
			}
		}
		return nil, nil
	}
	return Gate{Name: "no_zonal_shift", At: BeforeStart, Always: true, New: func(string) Check { return check }}
}
