//go:build cluster

package outcomes_test

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// workload has no budget. Spec and podSpec are more lines of its own spec and of its pods'.
func workload(kind, name string, replicas int, spec, podSpec string) string {
	return fmt.Sprintf(`
apiVersion: apps/v1
kind: %[1]s
metadata: {name: %[2]s, namespace: shop, labels: {lab/awaited: ""}}
spec:
  replicas: %[3]d
  %[4]s
  selector: {matchLabels: {app: %[2]s}}
  template:
    metadata: {labels: {app: %[2]s}}
    spec:
      %[5]s
      containers: [{name: app, image: "example.com/%[2]s:1"}]
`, kind, name, replicas, spec, podSpec)
}

func deployment(name string, replicas int, podSpec string) string {
	return workload("Deployment", name, replicas, "", podSpec)
}

func statefulSet(name string, replicas int, podSpec string) string {
	return workload("StatefulSet", name, replicas, "", podSpec)
}

// inContainer adds to the container of a workload.
func inContainer(manifest, fields string) string {
	return strings.Replace(manifest, "{name: app,", "{name: app, "+fields+",", 1)
}

// oneOnEachNode is a preference, which keeps no pod from being scheduled.
func oneOnEachNode(name string) string {
	return "affinity: {podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100, podAffinityTerm: " +
		"{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: " + name + "}}}}]}}"
}

// runOperator keeps pods of fixed names, whose owner has no scale subresource.
func (c *cluster) runOperator(name string, replicas int, podSpec string) {
	c.Install("{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + ", namespace: shop}}")
	owner, err := c.API.CoreV1().ConfigMaps("shop").Get(c.T.Context(), name, metav1.GetOptions{})
	c.Must(err)
	c.Meanwhile(func(ctx context.Context) error {
		if _, err := c.API.CoreV1().ConfigMaps("shop").Get(ctx, name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
			return nil
		}
		pods, err := c.API.CoreV1().Pods("shop").List(ctx, metav1.ListOptions{LabelSelector: "app=" + name})
		for i := 0; i < replicas && err == nil; i++ {
			podName := fmt.Sprint(name, "-", i)
			if slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool { return pod.Name == podName }) {
				continue
			}
			// Admission may refuse it, and the next round tries again.
			_ = c.Apply(ctx, fmt.Sprintf(`
apiVersion: v1
kind: Pod
metadata:
  name: %[2]s
  namespace: shop
  labels: {app: %[1]s}
  ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: %[1]s, uid: "%[3]s", controller: true}]
spec:
  %[4]s
  containers: [{name: app, image: "example.com/%[1]s:1"}]
`, name, podName, owner.UID, podSpec))
		}
		return err
	})
	c.awaitReady(name, replicas)
}

// isReady has its own idea of that, so that it cannot be wrong together with the provider.
func isReady(pod corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	})
}

func (c *cluster) awaitReady(app string, pods int) {
	c.T.Helper()
	c.Eventually(fmt.Sprint(app, " has ", pods, " Ready pods"), func() bool {
		return len(slices.DeleteFunc(c.Pods("app="+app), func(pod *corev1.Pod) bool { return !isReady(*pod) })) == pods
	})
}
