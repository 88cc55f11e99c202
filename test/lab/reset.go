package lab

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// perTest lists what Reset deletes, owners before what they would recreate.
var perTest = []schema.GroupVersionResource{
	{Group: "admissionregistration.k8s.io", Version: "v1", Resource: "validatingwebhookconfigurations"},
	{Group: "admissionregistration.k8s.io", Version: "v1", Resource: "mutatingwebhookconfigurations"},
	{Group: "admissionregistration.k8s.io", Version: "v1", Resource: "validatingadmissionpolicybindings"},
	{Group: "admissionregistration.k8s.io", Version: "v1", Resource: "validatingadmissionpolicies"},
	{Group: "batch", Version: "v1", Resource: "cronjobs"},
	{Group: "batch", Version: "v1", Resource: "jobs"},
	{Version: "v1", Resource: "replicationcontrollers"},
	{Group: "apps", Version: "v1", Resource: "daemonsets"},
	{Group: "apps", Version: "v1", Resource: "deployments"},
	{Group: "apps", Version: "v1", Resource: "statefulsets"},
	{Group: "apps", Version: "v1", Resource: "replicasets"},
	{Group: "apps", Version: "v1", Resource: "controllerrevisions"},
	{Group: "policy", Version: "v1", Resource: "poddisruptionbudgets"},
	{Group: "storage.k8s.io", Version: "v1", Resource: "volumeattachments"},
	{Group: "coordination.k8s.io", Version: "v1", Resource: "leases"},

	ingresses, gateways, targetGroupBindings, nodePools, nodeClaims, nodeClasses, databases,
	{Version: "v1", Resource: "nodes"},
	{Version: "v1", Resource: "pods"},
	{Version: "v1", Resource: "services"},
	{Version: "v1", Resource: "configmaps"},
	{Version: "v1", Resource: "persistentvolumeclaims"},
	{Version: "v1", Resource: "persistentvolumes"},
	{Version: "v1", Resource: "resourcequotas"},
	{Group: "networking.k8s.io", Version: "v1", Resource: "networkpolicies"},
	{Group: "storage.k8s.io", Version: "v1", Resource: "storageclasses"},
	{Group: "scheduling.k8s.io", Version: "v1", Resource: "priorityclasses"},
}

// builtIn reports an object that the control plane keeps for itself.
func builtIn(object metav1.Object) bool {
	return object.GetLabels()["apiserver.kubernetes.io/identity"] != "" || slices.Contains([]string{
		"kubernetes", "kube-root-ca.crt", "extension-apiserver-authentication", "kube-apiserver-legacy-service-account-token-tracking",
		"system-cluster-critical", "system-node-critical",
	}, object.GetName())
}

// Reset empties the cluster and the account for the next test. Namespaces stay.
func (c *Cluster) Reset(ctx context.Context) error {
	c.StopControllers()
	c.Gateway.Reset()
	c.Controllers.Reset()
	if c.AWS != nil {
		c.fleet.halt()
		if err := c.AWS.Reset(); err != nil {
			return err
		}
		c.fleet = startFleet(c)
		if err := c.GrantPolicies(); err != nil {
			return err
		}
	}
	c.Nodes.forget()
	return retry(ctx, startTimeout, func(ctx context.Context) (left error) {
		for _, resource := range perTest {
			objects, err := c.objects(ctx, resource)
			if err != nil && !apierrors.IsNotFound(err) { // a CRD that no test has installed yet
				return err
			}
			var deletions errgroup.Group
			deletions.SetLimit(16)
			for _, object := range slices.DeleteFunc(objects, func(object *metav1.PartialObjectMetadata) bool { return builtIn(object) }) {
				deletions.Go(func() error {
					return errors.Join(fmt.Errorf("%s %s is left", resource.Resource, keyOf(object)), c.forceDelete(ctx, resource, object))
				})
			}
			left = errors.Join(left, deletions.Wait())
		}
		return left
	})
}

func (c *Cluster) forceDelete(ctx context.Context, resource schema.GroupVersionResource, object metav1.Object) error {
	client := c.API.Metadata.Resource(resource).Namespace(object.GetNamespace())
	var unblocked error
	if len(object.GetFinalizers()) > 0 {
		_, unblocked = client.Patch(ctx, object.GetName(), "application/merge-patch+json", []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
	}
	options := metav1.NewDeleteOptions(0)
	options.PropagationPolicy = new(metav1.DeletePropagationBackground) // by default a Job would wait to orphan its pods
	return errors.Join(unblocked, client.Delete(ctx, object.GetName(), *options))
}
