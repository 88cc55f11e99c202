//go:build cluster

package outcomes_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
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

// refusing is a policy for the pods that are created for one app.
func refusing(app, condition string) string {
	return fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
    objectSelector: {matchLabels: {app: %[1]s}}
  validations: [{expression: "!(%[2]s)"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}
`, app, condition)
}

func TestASuccessorIsRehearsedAsItsControllerWouldMakeIt(t *testing.T) {
	c := newCluster(t, surge, 1)
	c.timeout = brief
	const isNew, partition = "object.spec.containers[0].image.endsWith(':2')", "updateStrategy: {rollingUpdate: {partition: 1}}"
	held := []string{workload("StatefulSet", "behind", 1, partition, ""), workload("StatefulSet", "refused", 1, partition, "")}
	paused := workload("Deployment", "paused", 1, "strategy: {type: Recreate}", "")
	c.runOperator("annotated", 1, "")
	c.prepare(held[0], held[1], paused, statefulSet("labelled", 1, ""))
	for _, manifest := range append(held, strings.Replace(paused, "strategy:", "paused: true\n  strategy:", 1)) {
		c.Install(strings.Replace(manifest, `:1"`, `:2"`, 1))
	}
	for _, pod := range []string{"annotated-0", "labelled-0"} {
		patch := []byte(`{"metadata": {"labels": {"added": ""}, "annotations": {"added": ""}}}`)
		_, err := c.API.CoreV1().Pods("shop").Patch(t.Context(), pod, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "someone"})
		c.Must(err)
	}
	c.Install(refusing("behind", isNew), refusing("paused", isNew), refusing("labelled", "'added' in object.metadata.labels"),
		refusing("annotated", "has(object.metadata.annotations) && 'added' in object.metadata.annotations"), refusing("refused", "!"+isNew))
	t.Cleanup(func() {
		bindings := c.API.AdmissionregistrationV1().ValidatingAdmissionPolicyBindings()
		c.Must(bindings.DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	})
	c.Eventually("the last policy holds", func() bool {
		_, err := c.API.CoreV1().Pods("shop").Create(t.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "probe", Labels: map[string]string{"app": "refused"}},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "example.com/refused:1"}}},
		}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err != nil
	})

	err := c.apply()
	require.ErrorContains(t, err, "StatefulSet shop/refused could not create another")
	require.Equal(t, 1, strings.Count(err.Error(), "could not create another"), err)
}
