package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// CNI has the shape of a VPC CNI release that reads dockershim's socket. It has no host
// port, so that nothing but the provider keeps two of its pods off one node.
const CNI = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: aws-node, namespace: kube-system, labels: {k8s-app: aws-node}}
spec:
  selector: {matchLabels: {k8s-app: aws-node}}
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 10%}}
  template:
    metadata: {labels: {k8s-app: aws-node}}
    spec:
      hostNetwork: true
      priorityClassName: system-node-critical
      tolerations: [{operator: Exists}]
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions: [{key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate]}]
      initContainers:
      - {name: init, image: "example.com/cni-init:v1.11.4"}
      containers:
      - name: aws-node
        image: example.com/cni:v1.11.4
        env:
        - {name: WARM_ENI_TARGET, value: "1"}
        - {name: MY_NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
        volumeMounts:
        - {name: cni-net-dir, mountPath: /host/etc/cni/net.d}
        - {name: dockershim, mountPath: /var/run/dockershim.sock}
      volumes:
      - {name: cni-net-dir, hostPath: {path: /etc/cni/net.d}}
      - {name: dockershim, hostPath: {path: /var/run/dockershim.sock}}
`

// Workload is a Deployment in namespace shop, under a budget of the same name.
func Workload(name string, replicas, minAvailable int) string {
	return fmt.Sprintf(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s, namespace: shop}
spec:
  replicas: %[2]d
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      containers: [{name: app, image: "example.com/%[1]s:1"}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: %[1]s, namespace: shop}
spec:
  minAvailable: %[3]d
  selector: {matchLabels: {app: %[1]s}}
`, name, replicas, minAvailable)
}

// Unevictable is a single replica that its budget keeps, and beside which no other may start.
func Unevictable(name string) string {
	return strings.Replace(Workload(name, 1, 1), "  replicas:", "  strategy: {type: Recreate, rollingUpdate: null}\n  replicas:", 1)
}

// BoundVolume is a PersistentVolume and its claim shop/NAME, with the label data=NAME. Source is the rest of the volume's spec.
func BoundVolume(name, source string) string {
	return fmt.Sprintf(`---
apiVersion: v1
kind: PersistentVolume
metadata: {name: %[1]s}
spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], claimRef: {namespace: shop, name: %[1]s}, %[2]s}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: %[1]s, namespace: shop, labels: {data: %[1]s}}
spec: {volumeName: %[1]s, storageClassName: "", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
`, name, source)
}

// ReachableFrom is the source of a volume that only the nodes with this label can mount.
func ReachableFrom(key, value string) string {
	return fmt.Sprintf("local: {path: /data}, nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: "+
		"[{key: %s, operator: In, values: [%s]}]}]}}", key, value)
}

// InZone is the source of a network disk that only the nodes of a zone can attach.
func InZone(zone string) string {
	return strings.Replace(ReachableFrom("topology.kubernetes.io/zone", zone), "local: {path: /data}", "csi: {driver: example.com, volumeHandle: disk}", 1)
}

// Objects decodes YAML documents, and unpacks Lists.
func Objects(manifest string) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	decoder := yaml.NewYAMLOrJSONDecoder(strings.NewReader(manifest), 4096)
	for {
		object := &unstructured.Unstructured{}
		err := decoder.Decode(&object.Object)
		switch {
		case errors.Is(err, io.EOF):
			return objects, nil
		case err == nil && object.IsList():
			err = object.EachListItem(func(item runtime.Object) error {
				objects = append(objects, item.(*unstructured.Unstructured))
				return nil
			})
		case err == nil && object.GetKind() != "":
			objects = append(objects, object)
		}
		if err != nil {
			return nil, err
		}
	}
}

// Apply creates or updates every object of a manifest, and the namespaces that they name.
func (p *ControlPlane) Apply(ctx context.Context, manifest string) error {
	objects, err := Objects(manifest)
	for _, object := range objects {
		err = errors.Join(err, p.ApplyObject(ctx, object))
	}
	return err
}

// ApplyObject is Apply for one object.
func (p *ControlPlane) ApplyObject(ctx context.Context, object *unstructured.Unstructured) error {
	if name := object.GetNamespace(); name != "" {
		_, err := p.API.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	if strings.HasPrefix(object.GetKind(), "ClusterRole") { // some manifests give these a namespace
		object.SetNamespace("")
	}
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	_, err := p.API.Dynamic.Resource(resource).Namespace(object.GetNamespace()).
		Apply(ctx, object.GetName(), object, metav1.ApplyOptions{FieldManager: "kubectl", Force: true})
	if err != nil {
		return fmt.Errorf("apply %s %s: %w", object.GetKind(), keyOf(object), err)
	}
	return nil
}
