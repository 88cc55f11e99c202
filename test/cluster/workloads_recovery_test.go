//go:build slow

package cluster_test

import (
	"fmt"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
)

func TestRecoveryCoversAnyControllerWithAScale(t *testing.T) {
	c := withoutAWS(t, "a")
	c.Install(`
apiVersion: v1
kind: ReplicationController
metadata: {name: legacy, namespace: shop}
spec:
  replicas: 2
  template:
    metadata: {labels: {app: legacy}}
    spec: {containers: [{name: app, image: "example.com/legacy:1"}]}
`)
	c.Eventually("its pods are Ready", func() bool { return len(slices.DeleteFunc(c.Pods("app=legacy"), unready)) == 2 })
	c.AddNodes(lab.Containerd, "b")
	c.Settled(2)
	c.newAgent()
	c.Nodes.Behave(func(pod *corev1.Pod, machine lab.Machine, status *corev1.PodStatus) {
		if machine.Name == "b" && pod.Labels["app"] == "legacy" {
			lab.SetReady(status, corev1.ConditionFalse)
		}
	})
	evicting := restarting()
	evicting.Drain.Rules = []drain.Rule{{Action: drain.Evict}}
	c.FailAt(evicting, "ReplicationController shop/legacy has 0 of the 2 Ready pods that it had before the drain")

	c.Nodes.Behave(nil)
	require.NoError(t, c.ApplyRoll(restarting("a")))

	c.Withhold(kube.Allow("*", "*/scale", "get"))
	c.requireRefused(restarting(), regexp.QuoteMeta(`lacks the rule {apiGroups: ["*"], resources: ["*/scale"], verbs: [get]}`))
}

// Argo Rollouts has this shape: a custom resource that owns ReplicaSets, and scales the old one down for a new version.
func TestRecoveryFollowsAReplicaSetToItsCustomController(t *testing.T) {
	c := withoutAWS(t, "a", "b")
	c.Install(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: releases.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Release, plural: releases}
  versions:
  - name: v1
    served: true
    storage: true
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
    subresources: {scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}}
`)
	c.Eventually("the kind is served", func() bool {
		return c.Apply(t.Context(), "kind: Release\napiVersion: example.com/v1\nmetadata: {name: web, namespace: shop}\nspec: {replicas: 2}") == nil
	})
	releases := schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "releases"}
	owner, err := c.Kube.Dynamic.Resource(releases).Namespace("shop").Get(t.Context(), "web", metav1.GetOptions{})
	c.Must(err)
	version := func(name string, replicas int, image string) string {
		return fmt.Sprintf(`
apiVersion: apps/v1
kind: ReplicaSet
metadata:
  name: web-%[1]s
  namespace: shop
  ownerReferences: [{apiVersion: example.com/v1, kind: Release, name: web, uid: %[4]s, controller: true}]
spec:
  replicas: %[2]d
  selector: {matchLabels: {version: %[1]s}}
  template:
    metadata: {labels: {app: web, version: %[1]s}}
    spec: {containers: [{name: app, image: "example.com/web%[3]s"}]}
`, name, replicas, image, owner.GetUID())
	}
	c.Install(version("old", 2, ":1"))
	c.Eventually("its pods are Ready", func() bool { return len(slices.DeleteFunc(c.Pods("app=web"), unready)) == 2 })
	c.newAgent()
	c.BeforeEviction(func() { c.Install(version("old", 0, ":1"), version("new", 2, lab.BrokenTag)) })
	c.FailAt(restarting(), "Release shop/web has 0 of the 2 Ready pods that it had before the drain")

	c.Install(version("new", 0, lab.BrokenTag), version("old", 2, ":1"))
	require.NoError(t, c.ApplyRoll(restarting()))
}

func unready(pod *corev1.Pod) bool { return !kube.PodReady(pod) }
