package lab

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// The stand-ins for controllers act only while one of their pods is Ready, so that a
// teardown in the wrong order hangs or leaks here as it does on EKS.

const reconcileEvery = 200 * time.Millisecond

// Controller names a stand-in.
type Controller string

// The stand-ins that a teardown meets.
const (
	BalancerController Controller = "aws-load-balancer-controller"
	Karpenter          Controller = "karpenter"
	CSIController      Controller = "csi-controller"
	ResourceController Controller = "vpc-resource-controller"
	VPCCNI             Controller = "aws-node"
)

// StopController ends a stand-in. Its objects stay as they are, and its pods Ready.
func (c *Cluster) StopController(name Controller) {
	if stop := c.controllers[name]; stop != nil {
		stop()
		delete(c.controllers, name)
	}
}

// StopControllers ends every stand-in.
func (c *Cluster) StopControllers() {
	for name := range c.controllers {
		c.StopController(name)
	}
}

// keepReconciling drops errors: the next round tries again, and a lasting one shows in the test that waits.
func (c *Cluster) keepReconciling(name Controller, reconcile func(ctx context.Context) error) {
	c.StopController(name)
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for sleep(ctx, reconcileEvery) == nil {
			_ = reconcile(ctx)
		}
	}()
	c.controllers[name] = func() { cancel(); <-ended }
}

// reconcileWhileReady reconciles only while a pod in kube-system that has the controller's name under this label is Ready.
func (c *Cluster) reconcileWhileReady(label string, name Controller, reconcile func(ctx context.Context) error) {
	c.keepReconciling(name, func(ctx context.Context) error {
		pods, err := c.readyPods(ctx, label+"="+string(name))
		if len(pods) == 0 {
			return err
		}
		return reconcile(ctx)
	})
}

// delays lets a stand-in be slow about one object without holding up the others.
type delays map[types.UID]time.Time

// over reports whether the delay has passed since the first call for this object.
func (d delays) over(object types.UID, delay time.Duration) bool {
	if _, started := d[object]; !started {
		d[object] = time.Now()
	}
	return time.Since(d[object]) >= delay
}

// runController installs a Deployment and CRDs, and reconciles while the Deployment has a Ready pod.
func (c *Cluster) runController(
	ctx context.Context,
	name Controller,
	kinds map[string]schema.GroupVersionResource,
	reconcile func(ctx context.Context) error,
) error {
	manifest := fmt.Sprintf(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s, namespace: kube-system}
spec:
  selector: {matchLabels: {controller: %[1]s}}
  template:
    metadata: {labels: {controller: %[1]s}}
    spec:
      containers: [{name: controller, image: "example.com/%[1]s:1"}]
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchExpressions: [{key: karpenter.sh/nodepool, operator: DoesNotExist}]}]
`, name)
	documents := []string{manifest}
	for kind, resource := range kinds {
		documents = append(documents, definition(kind, resource))
	}
	if err := c.Apply(ctx, strings.Join(documents, "")); err != nil {
		return err
	}
	c.reconcileWhileReady("controller", name, reconcile)
	return c.await(ctx, func(ctx context.Context) error {
		for _, resource := range kinds {
			if _, err := c.objects(ctx, resource); err != nil {
				return err
			}
		}
		return nil
	})
}

func definition(kind string, resource schema.GroupVersionResource) string {
	scope := "Namespaced"
	if strings.HasPrefix(resource.Group, "karpenter") {
		scope = "Cluster"
	}
	return fmt.Sprintf(`---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]s.%[2]s, annotations: {api-approved.kubernetes.io: "unapproved, a stand-in"}}
spec:
  group: %[2]s
  scope: %[5]s
  names: {kind: %[4]s, plural: %[1]s}
  versions: [{name: %[3]s, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`, resource.Resource, resource.Group, resource.Version, kind, scope)
}

func (c *Cluster) readyPods(ctx context.Context, selector string) ([]*corev1.Pod, error) {
	pods, err := c.API.pods(ctx, metav1.NamespaceSystem, metav1.ListOptions{LabelSelector: selector})
	return slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !podReady(pod) }), err
}

func (c *Cluster) objects(ctx context.Context, resource schema.GroupVersionResource) ([]*metav1.PartialObjectMetadata, error) {
	list, err := c.API.Metadata.Resource(resource).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return pointers(list.Items), nil
}

// setFinalizer adds or removes one finalizer.
func (c *Cluster) setFinalizer(
	ctx context.Context,
	resource schema.GroupVersionResource,
	object *metav1.PartialObjectMetadata,
	finalizer string,
	present bool,
) error {
	if slices.Contains(object.Finalizers, finalizer) == present {
		return nil
	}
	finalizers := slices.DeleteFunc(slices.Clone(object.Finalizers), func(name string) bool { return name == finalizer })
	if present {
		finalizers = append(finalizers, finalizer)
	}
	listed, err := json.Marshal(finalizers)
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q,"finalizers":%s}}`, object.ResourceVersion, listed)
	if err == nil {
		_, err = c.API.Metadata.Resource(resource).Namespace(object.Namespace).Patch(ctx, object.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	return err
}
