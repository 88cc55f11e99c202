package gate

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// controlPlane holds whatever health.require says, since a lost quorum does not end by itself.
func controlPlane() Gate {
	return Gate{Name: "control_plane", At: BeforeNode, Always: true, New: func(string) Check { return OtherMembersDown }}
}

// OtherMembersDown says why a control plane node must stay, from a live read of the others. Any other node may go.
func OtherMembersDown(ctx context.Context, cluster Cluster, subject Subject) (wait.Problems, error) {
	if !kube.IsControlPlane(subject.Node) {
		return nil, nil
	}
	var members []*corev1.Node
	var names []string
	for _, node := range subject.Nodes {
		if !kube.IsControlPlane(node) {
			continue
		}
		live, err := cluster.Node(ctx, kube.RefTo(node))
		if err != nil {
			return nil, err
		}
		if live != nil {
			members, names = append(members, live), append(names, live.Name)
		}
	}
	pods, err := cluster.PodsOn(ctx, names...)
	return subject.Ignore.ControlPlane(subject.Node, members, pods), err
}

// controlPlaneBack wants a control plane node to run its own components again.
func controlPlaneBack() Gate {
	check := func(ctx context.Context, cluster Cluster, subject Subject) (wait.Problems, error) {
		if len(subject.Before.Components) == 0 {
			return nil, nil
		}
		pods, err := cluster.PodsOn(ctx, subject.Node.Name)
		return subject.Before.MissingComponents(subject.Node, pods, subject.Ignore), err
	}
	return Gate{Name: "control_plane_back", At: OnReplacement, Always: true, New: func(string) Check { return check }}
}
