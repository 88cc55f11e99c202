package lab

import (
	"context"
	"errors"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// InstallAddon plays EKS, which applies the VPC CNI on the server as field manager eks. To preserve is to leave out what conflicts.
func (c *Cluster) InstallAddon(ctx context.Context, version string, preserve bool) error {
	objects, err := Objects(strings.NewReplacer("v1.11.4", version, "/var/run/dockershim.sock}}", "/run/containerd/containerd.sock}}").Replace(CNI))
	if err != nil {
		return err
	}
	set := objects[0]
	apply := func() error {
		sets := c.API.Dynamic.Resource(schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "daemonsets"}).Namespace(set.GetNamespace())
		_, err := sets.Apply(ctx, set.GetName(), set, metav1.ApplyOptions{FieldManager: "eks", Force: !preserve})
		return err
	}
	err = apply()
	conflict, refused := errors.AsType[*apierrors.StatusError](err)
	if !refused || !apierrors.IsConflict(err) {
		return err
	}
	for _, cause := range conflict.Status().Details.Causes {
		unstructured.RemoveNestedField(set.Object, strings.Split(strings.TrimPrefix(cause.Field, "."), ".")...)
	}
	return apply()
}
