package karpenter

import (
	"context"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const (
	// readyWithin is how long Karpenter gets to see a change, and to validate it with AWS.
	readyWithin = 2 * time.Minute
	// othersFollow is for its controllers that write the hashes and the condition Drifted, which note no generation.
	othersFollow = 2 * time.Second
)

// AwaitTarget implements rollout.Following. Until Karpenter has seen a change, every node would look up to date.
func (m Method) AwaitTarget(ctx context.Context, client *kube.Client) error {
	if !m.spec.Criteria.FollowNodePools() {
		return nil
	}
	nodes, err := client.Nodes(ctx, labels.Everything())
	pools := sets.New[string]()
	for _, node := range nodes {
		if pool := node.Labels[kube.NodePoolLabel]; pool != "" && m.spec.Matches(node) && !kube.IsServerless(node) {
			pools.Insert(pool)
		}
	}
	if err != nil || pools.Len() == 0 {
		return err
	}
	err = wait.Until(ctx, min(readyWithin, m.spec.GateTimeout), func(ctx context.Context) (wait.Problems, error) {
		return wait.Gather(ctx, sets.List(pools), func(ctx context.Context, pool string) (wait.Problems, error) {
			now, err := m.targetOf(ctx, pool)
			return now.notReady(), err
		})
	})
	if err != nil {
		return wait.Fail("Cannot tell which nodes have drifted", err)
	}
	return wait.Sleep(ctx, othersFollow)
}

// notReady also covers a change that Karpenter has not seen yet, and whose hash is therefore that of the one before.
func (t target) notReady() wait.Problems {
	if t.class != nil {
		if problems := notReady("EC2NodeClass", t.class.ObjectMeta, classHash, t.class.Status.Conditions); len(problems) > 0 {
			return problems
		}
	}
	if t.pool == nil {
		return nil
	}
	return notReady("NodePool", t.pool.ObjectMeta, poolHash, t.pool.Status.Conditions)
}

func notReady(kind string, object metav1.ObjectMeta, hash string, conditions []metav1.Condition) wait.Problems {
	problem := wait.Problem{Code: "node_pool_not_ready", Object: kind + " " + object.Name}
	switch ready := meta.FindStatusCondition(conditions, "Ready"); {
	case ready == nil, ready.ObservedGeneration != 0 && ready.ObservedGeneration < object.Generation, object.Annotations[hash] == "":
		problem.Cause, problem.Remedy = "has not been seen by Karpenter since it changed", "Check that Karpenter is running, then apply again to continue."
	case ready.Status != metav1.ConditionTrue:
		problem.Cause, problem.Remedy = "is not Ready: "+whyNotReady(ready, conditions), "Correct it, then apply again to continue."
	default:
		return nil
	}
	return wait.Problems{problem}
}

// whyNotReady goes to the first of the conditions that Ready only names.
func whyNotReady(ready *metav1.Condition, conditions []metav1.Condition) string {
	for _, condition := range conditions {
		if strings.Contains(ready.Message, condition.Type+"=False") && condition.Type != ready.Type {
			return strings.TrimSuffix(condition.Message, ".")
		}
	}
	return ready.Message
}
