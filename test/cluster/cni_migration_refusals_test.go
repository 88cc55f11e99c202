//go:build slow

package cluster_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cnimigration"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
)

func migrationOf(from, to string) (m cnimigration.Migration) {
	m.From, m.To = types.NamespacedName{Namespace: "kube-system", Name: from}, types.NamespacedName{Namespace: "kube-system", Name: to}
	return m
}

func (c *migrationCluster) patch(name, patch string) {
	_, err := c.Kube.AppsV1().DaemonSets("kube-system").Patch(c.T.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	c.Must(err)
}

func TestAMistypedFromAndAThirdCNIAreRefused(t *testing.T) {
	c := halfWay(t)
	c.refuses(migrationOf("aws-nod", "cilium"), "DaemonSet kube-system/aws-nod does not exist")
	c.refuses(migrationOf("aws-node", "calico-node"), "DaemonSet kube-system/cilium gets the new nodes of another migration")
	c.refuses(migrationOf("cilium", "calico-node"), "names a third CNI on old")

	c.Must(c.Nodes.Remove(t.Context(), "old"))
	c.apply(migrationOf("cilium", "calico-node"))
	c.refuses(c.forward, "DaemonSet kube-system/cilium is being replaced by kube-system/calico-node")
}

func TestAMistypedToIsCorrectedOrSwappedBack(t *testing.T) {
	c := onFixtures(t, "a")
	watcher := c.watch()
	c.apply(migrationOf("aws-node", "cillium"))
	c.apply(c.forward)
	require.Contains(t, c.plan(c.forward).Stage()[1], "stays NotReady until it does")
	c.join("waiting", c.forward.From)
	c.apply(c.back)
	c.requirePlacement()
	watcher.Kept()
}

func TestThereIsNoWayBackToACNIThatIsParkedOrDeleted(t *testing.T) {
	c := halfWay(t)
	c.patch("aws-node", `{"spec":{"template":{"spec":{"nodeSelector":{"kubecycle.io/parked":"true"}}}}}`)
	c.refuses(c.back, "is parked")
	c.patch("aws-node", `{"spec":{"template":{"spec":{"nodeSelector":{"kubecycle.io/parked":null,"pool":"none"}}}}}`)
	c.refuses(c.back, "selects or tolerates none of the nodes")
	c.Must(c.Kube.AppsV1().DaemonSets("kube-system").Delete(t.Context(), "aws-node", metav1.DeleteOptions{}))
	c.refuses(c.back, "there is nothing to go back to")

	c.Must(c.Nodes.Remove(t.Context(), "old"))
	c.patch("cilium", `{"spec":{"template":{"spec":{"affinity":null}}}}`)
	require.Empty(t, c.plan(c.forward).Pending(), "the new CNI's owner may drop the affinity afterwards")
}

func TestNodesThatRunBothAreRefusedUntilTheyAreLabelled(t *testing.T) {
	c := onFixtures(t, "a", "b")
	c.Install(lab.OtherCNI)
	c.Settled(2)
	c.refuses(c.forward, "Both CNIs run on a, b")

	c.label("a", "kube-system.aws-node")
	c.label("b", "kube-system.cilium")
	require.Contains(t, c.plan(c.forward).Summary()[2], "Both CNIs run on 2 nodes: a, b")
	c.apply(c.forward)
	c.want["b"] = "cilium"
	c.requirePlacement()
}

func TestAnUndoneAffinityIsDriftAndEachNodeKeepsItsOwnPod(t *testing.T) {
	c := halfWay(t)
	own := c.PodNames(cniPods)
	for name, shared := range map[string]string{"aws-node": "new", "cilium": "old"} {
		c.patch(name, `{"spec":{"updateStrategy":{"type":"OnDelete"},"template":{"spec":{"affinity":null}}}}`)
		c.PodOn(shared, "k8s-app="+name)
		plan := c.plan(c.forward)
		require.Equal(t, "both", plan.Nodes()[shared])
		require.Contains(t, plan.Pending(), "daemonset/kube-system/"+name)
		c.apply(c.forward)
		c.requirePlacement()
		require.Equal(t, own, c.PodNames(cniPods))
	}
}

func TestAFailedApplyLetsTheOldCNIServeNodesThatJoin(t *testing.T) {
	c := onFixtures(t, "a")
	watcher := c.watch()
	c.Gateway.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method != http.MethodPost || !strings.HasSuffix(r.URL.Path, "/daemonsets") || len(c.DaemonSets()) == 1 { // the first is the fallback
			next.ServeHTTP(w, r)
			return
		}
		c.join("meanwhile", c.forward.From)
		c.Eventually("its pod is held", func() bool { return c.DaemonSets()["aws-node"].Status.CurrentNumberScheduled == 2 })
		lab.Refuse(w, http.StatusForbidden, metav1.StatusReasonForbidden)
	})
	require.ErrorContains(t, c.try(c.forward), "The old CNI serves the same nodes as before, and those that join.")
	require.Len(t, c.DaemonSets(), 1)
	c.requirePlacement()
	require.Equal(t, appsv1.RollingUpdateDaemonSetStrategyType, c.strategy(c.forward.From))
	watcher.Kept()
}

func TestAnOperatorsDaemonSetIsLeftToIt(t *testing.T) {
	c := onFixtures(t, "a")
	c.patch("aws-node", `{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"Node","name":"a","controller":true,"uid":"`+string(c.Node("a").UID)+`"}]}}`)
	before := c.DaemonSets()["aws-node"].Spec
	require.ErrorContains(t, c.try(c.forward), "key: kubecycle.io/cni")
	require.Equal(t, before, c.DaemonSets()["aws-node"].Spec)
	require.Contains(t, c.Node("a").Labels, daemonset.CNILabel)

	c.patch("aws-node", `{"spec":{"updateStrategy":{"type":"OnDelete"},"template":{"spec":{"affinity":{"nodeAffinity":{
		"requiredDuringSchedulingIgnoredDuringExecution":{"nodeSelectorTerms":[{"matchExpressions":[
			{"key":"kubecycle.io/cni","operator":"In","values":["kube-system.aws-node"]}]}]}}}}}}}`)
	c.apply(c.forward)
	c.requirePlacement()
}
