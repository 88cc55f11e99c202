//go:build cluster

package outcomes_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

const brief = 4 * time.Second

// onRenewed applies a fault to the pods of one app on the new image.
func (c *cluster) onRenewed(app string, fault func(*corev1.Pod, *corev1.PodStatus)) {
	c.setBehaviour(func(pod *corev1.Pod, machine lab.Machine, status *corev1.PodStatus) {
		if pod.Labels["app"] == app && isRenewed(machine) {
			fault(pod, status)
		}
	})
}

func crashing(runs time.Duration) func(*corev1.Pod, *corev1.PodStatus) {
	return func(_ *corev1.Pod, status *corev1.PodStatus) { lab.Crash(status, time.Time{}, runs) }
}

func (c *cluster) prepare(manifests ...string) {
	c.Install(manifests...)
	c.Settled(c.size)
	c.putOutOfDate()
}

func (c *cluster) requireOnOldNodes(app string) {
	c.T.Helper()
	for _, pod := range c.Pods("app=" + app) {
		require.Contains(c.T, c.old, pod.Spec.NodeName)
	}
}

func TestAnAppThatDiesWithinItsMinReadySecondsKeepsItsOldPods(t *testing.T) {
	c := newCluster(t, surge, 1)
	c.timeout, c.soak = 8*time.Second, time.Millisecond
	c.prepare(workload("Deployment", "web", 2, "minReadySeconds: 15", ""))
	c.onRenewed("web", crashing(3*time.Second))
	before, downtime := c.PodNames("app=web"), c.WatchDowntime()

	require.ErrorContains(t, c.apply(), "exited with code 3")
	require.Zero(t, downtime.Report().PodSeconds())
	require.Equal(t, before, c.PodNames("app=web"))
}

func TestAPodThatIsGivenBackTakesThePlaceOfItsUnavailableReplacement(t *testing.T) {
	c := labtest.New(t)
	c.AddNodes(lab.Containerd, "old")
	c.Install(workload("Deployment", "web", 2, "minReadySeconds: 15", ""))
	c.Eventually("both pods are available", func() bool {
		web, err := c.API.AppsV1().Deployments("shop").Get(t.Context(), "web", metav1.GetOptions{})
		return err == nil && web.Status.AvailableReplicas == 2
	})
	before := c.PodNames("app=web")
	c.AddNodes(lab.Containerd, "new")
	c.EditNode("old", func(node *corev1.Node) { node.Spec.Unschedulable = true })
	web, err := c.API.AppsV1().Deployments("shop").Get(t.Context(), "web", metav1.GetOptions{})
	c.Must(err)
	release := fmt.Appendf(nil, `[
		{"op": "move", "from": "/metadata/labels/pod-template-hash", "path": "/metadata/labels/kubecycle.io~1pod-template-hash"},
		{"op": "add", "path": "/metadata/ownerReferences/-", "value": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": %q}}]`, web.UID)
	_, err = c.API.CoreV1().Pods("shop").Patch(t.Context(), before[0], types.JSONPatchType, release, metav1.PatchOptions{})
	c.Must(err)
	c.Eventually("the replacement is Ready", func() bool {
		return slices.ContainsFunc(c.Pods("app=web"), func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "new" && kube.PodReady(pod) })
	})

	c.Must(drain.RestorePods(t.Context(), c.Client))
	c.Eventually("one pod is gone", func() bool { return len(c.Pods("app=web")) == 2 })
	require.Equal(t, before, c.PodNames("app=web"))
}

func TestAWorkloadThatCannotRunOnTheSurgeGoesBack(t *testing.T) {
	c := newCluster(t, surge, 1)
	c.timeout = 2 * brief
	c.prepare(statefulSet("db", 1, ""), deployment("web", 1, ""), workload("Deployment", "recreated", 1, "strategy: {type: Recreate}", ""),
		"{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web, namespace: shop}, spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}}")
	c.onRenewed("db", func(pod *corev1.Pod, status *corev1.PodStatus) {
		lab.FailProbe(status)
		c.Nodes.Warn(t.Context(), pod, "Unhealthy", "Readiness probe failed: HTTP probe failed with statuscode: 503")
	})
	downtime := c.WatchDowntime()

	err := c.apply()
	require.Regexp(t, `shop/db.*does not pass its readiness probe. Its latest warning is Unhealthy: .* 503`, err)
	require.Regexp(t, `shop/recreated-\S+ on node \S+ stays there, since it is Ready, and no other could start first`, err)
	c.awaitReady("db", 1)
	c.requireOnOldNodes("db")
	c.requireOnOldNodes("web")
	require.Zero(t, downtime.Report().Workloads["shop/web"].PodSeconds)
	c.RequireOneHeld()

	c.setBehaviour(nil)
	c.timeout = labtest.Patience
	require.NoError(t, c.apply(), "with the old node still there, a retry tries again")
	c.RequireUnmarked()
}

func TestTwoPodsWithNoBudgetDoNotLeaveTogether(t *testing.T) {
	c := newCluster(t, surge, 1)
	c.prepare(workload("Deployment", "dns", 2, "strategy: {type: Recreate}", ""))
	downtime := c.WatchDowntime()

	require.Empty(t, c.PlanRoll(c.roll()).Findings.Of(rollout.Downtime))
	require.NoError(t, c.apply())
	require.Equal(t, 1, downtime.Report().Workloads["shop/dns"].Fewest)
}

func TestAWorkloadThatToleratesEveryTaintMustRunElsewhere(t *testing.T) {
	c := newCluster(t, surge, 1)
	c.timeout = 2 * brief
	prefersOld := toleratesAll + "\n      affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: " +
		"[{weight: 100, preference: {matchFields: [{key: metadata.name, operator: In, values: [" + c.old[0] + "]}]}}]}}"
	c.prepare(workload("Deployment", "operator", 1, "strategy: {type: Recreate}", prefersOld))
	c.onRenewed("operator", crashing(0))

	require.ErrorContains(t, c.apply(), "exited with code 3")
	c.awaitReady("operator", 1)
	c.requireOnOldNodes("operator")

	c.setBehaviour(nil)
	c.timeout = labtest.Patience
	evictions := c.Evictions()
	require.NoError(t, c.apply())
	require.Equal(t, evictions+1, c.Evictions())
}

func TestAStatefulSetWithAPodDownGivesUpNoOther(t *testing.T) {
	c := newCluster(t, inPlace, 3)
	c.timeout = brief / 2
	c.prepare(workload("StatefulSet", "db", 3, "podManagementPolicy: Parallel", oneOnEachNode("db")))
	c.Must(c.Nodes.Change(t.Context(), c.old[2], func(machine *lab.Machine) { machine.Dead = true }))
	c.awaitReady("db", 2)
	c.Eventually("the plan says so", func() bool { return c.PlanRoll(c.roll()).Findings.Of(rollout.Delay).Has("statefulset_short") })
	downtime := c.WatchDowntime()

	require.ErrorContains(t, c.apply(), "is kept while StatefulSet shop/db has only 2 of its 3 pods Ready")
	require.Zero(t, downtime.Report().PodSeconds())
}

func TestAPodThatWouldNotBeMadeAgainIsNotEvicted(t *testing.T) {
	c := newCluster(t, surge, 1)
	c.prepare(inNamespace("tightened", statefulSet("db", 1, "")), deployment("pinned", 1, "nodeName: "+c.old[0]),
		inNamespace("overdrawn", statefulSet("queue", 2, "")))
	c.Install("{apiVersion: v1, kind: Namespace, metadata: {name: tightened, labels: {pod-security.kubernetes.io/enforce: restricted}}}",
		"{apiVersion: v1, kind: ResourceQuota, metadata: {name: pods, namespace: overdrawn}, spec: {hard: {pods: 1}}}")
	t.Cleanup(func() {
		c.Must(c.Apply(context.WithoutCancel(t.Context()), "{apiVersion: v1, kind: Namespace, metadata: {name: tightened}}"))
	})
	c.Eventually("the plan names all three", func() bool { return len(c.PlanRoll(c.roll()).Findings.Refusals()) == 3 })

	err := c.apply()
	require.ErrorContains(t, err, "namespace tightened enforces the Pod Security level restricted, which forbids allowPrivilegeEscalation")
	require.ErrorContains(t, err, "Deployment shop/pinned has nodeName "+c.old[0])
	require.ErrorContains(t, err, "ResourceQuota overdrawn/pods is overdrawn, with 2 of 1 pods in use")
	require.Empty(t, c.Changes())
}

func TestAJobThatAnEvictionWouldFailIsWaitedFor(t *testing.T) {
	c := newCluster(t, surge, 1)
	c.prepare(`
apiVersion: batch/v1
kind: Job
metadata: {name: migrate, namespace: shop}
spec:
  backoffLimit: 0
  template:
    metadata: {labels: {app: migrate}, annotations: {` + lab.RunsFor + `: 10s}}
    spec: {restartPolicy: Never, containers: [{name: app, image: "example.com/migrate:1"}]}
`)
	c.awaitReady("migrate", 1)

	require.NoError(t, c.apply())
	require.Zero(t, c.Evictions())
	job, err := c.API.BatchV1().Jobs("shop").Get(t.Context(), "migrate", metav1.GetOptions{})
	c.Must(err)
	require.EqualValues(t, 1, job.Status.Succeeded)
}

func TestAReleasedPodFollowsItsDeployment(t *testing.T) {
	c := newCluster(t, surge, 1)
	c.prepare(deployment("web", 1, ""), deployment("api", 1, ""))
	c.setBehaviour(func(pod *corev1.Pod, machine lab.Machine, status *corev1.PodStatus) {
		if pod.Namespace == "shop" && isRenewed(machine) && strings.HasSuffix(pod.Spec.Containers[0].Image, ":1") {
			lab.FailProbe(status)
		}
	})
	result := make(chan error, 1)
	go func() { result <- c.apply() }()
	c.Eventually("both pods are released", func() bool { return len(c.Pods("kubecycle.io/pod-template-hash")) == 2 })

	c.Install(deployment("api", 0, ""), strings.Replace(deployment("web", 1, ""), "web:1", "web:2", 1))
	require.NoError(t, <-result)
	require.Len(t, c.Pods("app"), 1)
	require.False(t, slices.ContainsFunc(c.Pods("app"), func(pod *corev1.Pod) bool { return pod.Spec.Containers[0].Image != "example.com/web:2" }))
}

func TestAnAppThatNeedsADatabaseToStartMovesBeforeThat(t *testing.T) {
	c := newCluster(t, inPlace, 2)
	c.timeout = 3 * brief
	beside := func(app string) string { return "nodeSelector: {" + app + `: "yes"}` }
	c.EditNode(c.old[0], func(node *corev1.Node) { node.Labels["db"], node.Labels["app"] = "yes", "yes" })
	c.prepare(statefulSet("db", 1, beside("db")), deployment("web", 1, beside("app")), statefulSet("queue", 2, beside("app")))
	c.EditNode(c.old[1], func(node *corev1.Node) { node.Labels["app"] = "yes" })
	c.setBehaviour(func(pod *corev1.Pod, _ lab.Machine, status *corev1.PodStatus) {
		if pod.Namespace != "shop" || pod.Labels["app"] == "db" || isReady(*pod) {
			return
		}
		if db, err := c.API.CoreV1().Pods("shop").Get(t.Context(), "db-0", metav1.GetOptions{}); err != nil || !isReady(*db) {
			lab.FailProbe(status)
		}
	})
	downtime := c.WatchDowntime()

	require.NoError(t, c.apply())
	require.Zero(t, downtime.Report().Workloads["shop/web"].PodSeconds)
}

func TestADrainThatALongBrokenPodBlocksBlamesNoNode(t *testing.T) {
	c := newCluster(t, guard, 1)
	c.timeout = brief
	c.prepare(workload("Deployment", "web", 1, "strategy: {type: Recreate}", ""))
	c.onRenewed("web", crashing(0))
	c.EditNode(c.old[0], func(node *corev1.Node) { node.Spec.Unschedulable = true })
	c.Install(workload("Deployment", "web", 2, "strategy: {type: Recreate}", ""),
		"{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web, namespace: shop}, spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}}")
	c.Eventually("the second pod has crashed", func() bool {
		return slices.ContainsFunc(c.Pods("app=web"), func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning && !isReady(*pod) })
	})
	c.EditNode(c.old[0], func(node *corev1.Node) { node.Spec.Unschedulable = false })
	before := c.PodNames("app=web")

	require.ErrorContains(t, c.apply(), "exited with code 3")
	require.Equal(t, before, c.PodNames("app=web"))
	require.Empty(t, c.Held())
}

func TestAPodThatGoesBackHasTimeToStartOnAnotherNewNode(t *testing.T) {
	c := newCluster(t, inPlace, 3)
	c.timeout = 10 * brief
	c.prepare(statefulSet("db", 3, oneOnEachNode("db")), deployment("web", 3, oneOnEachNode("web")))
	for _, node := range c.old {
		c.Install(deployment("steady-"+node, 1, "tolerations: [{operator: Exists}]\n      nodeSelector: {kubernetes.io/hostname: "+node+"}"))
	}
	c.Settled(3)
	c.EditNode(c.old[2], func(node *corev1.Node) { // the pod cannot return to the node that it left
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: "example.com/closed", Effect: corev1.TaintEffectNoSchedule})
	})
	c.Nodes.SetPodTimes(2*time.Second, 0)
	c.onRenewed("db", func(pod *corev1.Pod, status *corev1.PodStatus) {
		if pod.Spec.NodeName == c.old[1] {
			lab.Crash(status, time.Time{}, 0)
		}
	})

	require.ErrorContains(t, c.apply(), "on node "+c.old[1])
	require.Equal(t, []string{c.old[1]}, c.Held())
	c.awaitReady("db", 3)
}

func TestTheOnlyNodeIsNeverHeld(t *testing.T) {
	c := newCluster(t, inPlace, 1)
	c.timeout, c.soak = brief, time.Minute
	c.prepare(deployment("web", 1, ""))
	c.onProgress = func(line string) {
		if strings.Contains(line, "soak") {
			crash("daemon", "agent")(c, always, 0)
		}
	}

	require.ErrorContains(t, c.apply(), "exited with code 3")
	require.Empty(t, c.Held())
}

func TestPodsWhoseLabelsAPolicyFixesAreEvictedOneByOne(t *testing.T) {
	c := newCluster(t, surge, 1)
	c.prepare(deployment("web", 2, ""))
	c.Install(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: fixed-labels}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods]}]}
  validations: [{expression: "object.metadata.namespace != 'shop' || object.metadata.labels == oldObject.metadata.labels"}]
`, `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: fixed-labels}
spec: {policyName: fixed-labels, validationActions: [Deny]}
`)
	t.Cleanup(func() {
		c.Must(c.API.AdmissionregistrationV1().ValidatingAdmissionPolicyBindings().Delete(context.Background(), "fixed-labels", metav1.DeleteOptions{}))
	})
	c.Eventually("the policy holds", func() bool {
		pod := c.Pods("app=web")[0]
		pod.Labels["changed"] = ""
		_, err := c.API.CoreV1().Pods("shop").Update(t.Context(), pod, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}})
		return apierrors.IsInvalid(err)
	})
	downtime := c.WatchDowntime()

	require.NoError(t, c.apply())
	require.Equal(t, 1, downtime.Report().Workloads["shop/web"].Fewest)
}

func TestAnOwnerThatIsDeletedDuringTheDrainIsNotWaitedFor(t *testing.T) {
	c := newCluster(t, surge, 1)
	c.timeout = 2 * brief
	c.runOperator("notebook", 1, "")
	c.prepare(mayGet("", "configmaps"))
	c.BeforeEviction(func() {
		c.Must(c.API.CoreV1().ConfigMaps("shop").Delete(t.Context(), "notebook", metav1.DeleteOptions{}))
	})

	require.NoError(t, c.apply())
}

func TestPodsGoBackFromANodeThatAnEarlierApplyRenewed(t *testing.T) {
	c := newCluster(t, inPlace, 2)
	c.timeout = 2 * brief
	c.Must(c.renew(t.Context(), c.old[0]))
	c.EditNode(c.old[0], func(node *corev1.Node) { node.Spec.Unschedulable = true })
	c.prepare(statefulSet("db", 1, ""))
	c.EditNode(c.old[0], func(node *corev1.Node) { node.Spec.Unschedulable = false })
	c.onRenewed("db", crashing(0))

	require.ErrorContains(t, c.apply(), "exited with code 3")
	require.True(t, isReady(*c.Pods("app=db")[0]))
}
