package rollout

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Preflight finds what would stop or delay the renewal of these nodes. Run refuses to start on a Refusal.
func (s *Survey) Preflight(ctx context.Context, nodes []Node) (drain.Forecast, error) {
	var forecast drain.Forecast
	var err error
	if s.Method != Annotate {
		if forecast, err = drain.Inspect(ctx, s.Kube, Names(nodes), s.Drain); err != nil {
			return forecast, err
		}
	}
	refusals, err := s.Method.refusals(ctx, s, nodes)
	if err != nil {
		return forecast, err
	}
	for _, key := range s.WaitFor {
		if _, err := daemonset.Load(ctx, s.Kube, key); errors.Is(err, daemonset.ErrNotFound) {
			refusals = append(refusals, wait.Explain(err)...)
		} else if err != nil {
			return forecast, err
		}
	}
	forecast.Refusals = slices.Concat(s.unknownGroups(), s.futureCutoff(), s.protectedNodes(nodes), refusals, forecast.Refusals)
	return forecast, nil
}

// Names returns the nodes' names.
func Names(nodes []Node) []string {
	names := make([]string, len(nodes))
	for i, node := range nodes {
		names[i] = node.Name
	}
	return names
}

func (s *Survey) unknownGroups() wait.Problems {
	var problems wait.Problems
	for _, name := range slices.Sorted(maps.Keys(s.Groups)) {
		if !slices.ContainsFunc(s.groups, func(group cloud.Group) bool { return group.IsNamed(name) }) {
			problems = append(problems, wait.Problem{
				Object: "Group " + name + " in auto_scaling_groups", Cause: "does not exist in " + s.Cloud.Region,
				Remedy: "Give the name of an Auto Scaling group or of a managed node group.",
			})
		}
	}
	return problems
}

// clockSkew is how far ahead a cutoff taken from another clock may be.
const clockSkew = time.Minute

func (o Options) untilCutoff() time.Duration {
	created, _ := criterionOf[CreatedBefore](o)
	return max(0, time.Until(created.Cutoff))
}

func (o Options) futureCutoff() wait.Problems {
	if o.untilCutoff() <= clockSkew {
		return nil
	}
	return wait.Problems{{Object: "created_before", Cause: "is in the future, so every replacement would be out of date too", Remedy: "Give a time that has passed."}}
}

func (o Options) protectedNodes(nodes []Node) wait.Problems {
	var problems wait.Problems
	for _, node := range nodes {
		if o.Method != Annotate && strings.EqualFold(node.Annotations[drain.DoNotDisrupt], "true") {
			problems = append(problems, wait.Problem{
				Object: "Node " + node.Name, Cause: "has the annotation " + drain.DoNotDisrupt,
				Remedy: "Remove the annotation, or leave the node out with node_selector.",
			})
		}
	}
	return problems
}

// SocketUsers finds the DaemonSets that the roll does not wait for, and that mount a socket which the wanted runtime lacks.
func (s *Survey) SocketUsers(ctx context.Context) (wait.Problems, error) {
	wanted, ok := criterionOf[Runtime](s.Options)
	if !ok {
		return nil, nil
	}
	var problems wait.Problems
	err := kube.Visit(ctx, "DaemonSets", s.Kube.AppsV1().DaemonSets("").List, metav1.ListOptions{}, func(ds *appsv1.DaemonSet) {
		breaking := cri.Breaking(cri.Mounts(&ds.Spec.Template.Spec), wanted.Want)
		if len(breaking) > 0 && !daemonset.IsVariant(ds) && !slices.Contains(s.WaitFor, types.NamespacedName{Namespace: ds.Namespace, Name: ds.Name}) {
			problems = append(problems, wait.Problem{
				Object: "DaemonSet " + kube.Key(ds), Cause: "mounts " + breaking[0].HostPath + ", which " + string(wanted.Want) + " does not serve",
				Remedy: "Unless this apply does so already, adopt it with kubecycle_cni_daemonset and list its ref in wait_for_daemonsets.",
			})
		}
	})
	return problems, err
}
