//go:build cluster

package outcomes_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

func inNamespace(namespace, manifest string) string {
	return strings.Replace(manifest, "namespace: shop", "namespace: "+namespace, 1)
}

func TestAPodWhoseSuccessorAdmissionWouldRefuseIsKept(t *testing.T) {
	c := newCluster(t, inPlace, 1)
	c.timeout = brief
	const class = "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: retired}, value: 10}"
	c.prepare(class, statefulSet("db", 1, ""), inNamespace("classed", statefulSet("queue", 1, "priorityClassName: retired")),
		inNamespace("limited", inContainer(statefulSet("search", 1, ""), "resources: {limits: {cpu: 200m}}")),
		inNamespace("metered", workload("Deployment", "mail", 1, "strategy: {type: Recreate}", "")),
		inNamespace("full", statefulSet("fine", 1, "")))
	c.Must(c.API.SchedulingV1().PriorityClasses().Delete(t.Context(), "retired", metav1.DeleteOptions{}))
	c.Install(webhook("https://127.0.0.1:1", nil),
		"{apiVersion: v1, kind: LimitRange, metadata: {name: small, namespace: limited}, spec: {limits: [{type: Container, max: {cpu: 100m}}]}}",
		"{apiVersion: v1, kind: ResourceQuota, metadata: {name: cpu, namespace: metered}, spec: {hard: {requests.cpu: 9}}}",
		"{apiVersion: v1, kind: ResourceQuota, metadata: {name: pods, namespace: full}, spec: {hard: {pods: 1}}}")
	t.Cleanup(func() {
		c.Must(c.API.CoreV1().LimitRanges("limited").Delete(context.Background(), "small", metav1.DeleteOptions{}))
	})
	c.Eventually("the quota is counted", func() bool {
		quota, err := c.API.CoreV1().ResourceQuotas("metered").Get(t.Context(), "cpu", metav1.GetOptions{})
		return err == nil && len(quota.Status.Hard) > 0
	})

	err := c.apply()
	require.Regexp(t, `shop/db could not create another: .*failed calling webhook "policy.example.com"`, err)
	require.Regexp(t, `classed/queue could not create another: .*no PriorityClass with name retired`, err)
	require.Regexp(t, `limited/search could not create another: .*maximum cpu usage per Container is 100m`, err)
	require.Regexp(t, `metered/mail could not create another: .*must specify requests.cpu`, err)
	require.Equal(t, 1, c.Evictions(), "a quota that is only full has room once the pod has gone")
}

func TestAJobThatFailsOnlyOnNewNodesStopsTheRoll(t *testing.T) {
	c := newCluster(t, surge, 3)
	c.timeout, c.soak = 2*brief, 18*time.Second // the Job controller backs off for 10 seconds
	c.prepare(`
apiVersion: batch/v1
kind: Job
metadata: {name: batch, namespace: shop}
spec:
  parallelism: 3
  completions: 3
  backoffLimit: 500
  template:
    metadata: {labels: {app: batch}}
    spec:
      restartPolicy: OnFailure
      ` + oneOnEachNode("batch") + `
      containers: [{name: app, image: "example.com/batch:1"}]
`)
	c.awaitReady("batch", 3)
	c.onRenewed("batch", crashing(0))

	require.Regexp(t, `Job shop/batch fails on node .* exited with code 3`, c.apply())
	renewed := c.renewedNodes()
	require.Less(t, renewed, 3)
	require.Error(t, c.apply())
	require.Equal(t, renewed, c.renewedNodes())
}

func TestAnOwnerThatWantsFewerPodsDuringTheDrainIsNotWaitedFor(t *testing.T) {
	c := newCluster(t, surge, 1)
	c.timeout = 2 * brief
	pools := schema.GroupVersionResource{Group: "workers.example.com", Version: "v1", Resource: "pools"}
	c.Install(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: pools.workers.example.com}
spec:
  group: workers.example.com
  scope: Namespaced
  names: {kind: Pool, plural: pools}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`, mayGet("workers.example.com", "pools"))
	c.Eventually("the kind is served", func() bool {
		return c.Apply(t.Context(), "{apiVersion: workers.example.com/v1, kind: Pool, metadata: {name: render, namespace: shop}, spec: {size: 1}}") == nil
	})
	pool, err := c.API.Dynamic.Resource(pools).Namespace("shop").Get(t.Context(), "render", metav1.GetOptions{})
	c.Must(err)
	c.prepare(fmt.Sprintf(`
apiVersion: v1
kind: Pod
metadata:
  name: render-0
  namespace: shop
  labels: {app: render}
  ownerReferences: [{apiVersion: workers.example.com/v1, kind: Pool, name: render, uid: "%s", controller: true}]
spec: {containers: [{name: app, image: "example.com/render:1"}]}
`, pool.GetUID()))
	c.awaitReady("render", 1)
	c.BeforeEviction(func() {
		_, err := c.API.Dynamic.Resource(pools).Namespace("shop").Patch(t.Context(), "render", types.MergePatchType,
			[]byte(`{"spec": {"size": 0}}`), metav1.PatchOptions{})
		c.Must(err)
	})

	require.NoError(t, c.apply())
}

// mayGet lets every user read a kind of owner.
func mayGet(group, resource string) string {
	return fmt.Sprintf(`
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: owners, namespace: shop}
rules: [{apiGroups: [%q], resources: [%s], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: owners, namespace: shop}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: owners}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}]
`, group, resource)
}
