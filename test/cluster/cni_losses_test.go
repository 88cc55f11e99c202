//go:build slow

package cluster_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	compared "github.com/kubecycle/terraform-provider-kubecycle/internal/cni"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

const usersOfTheVPCCNI = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: aws-node, namespace: kube-system}
spec:
  selector: {matchLabels: {k8s-app: aws-node}}
  template:
    metadata: {labels: {k8s-app: aws-node}}
    spec:
      hostNetwork: true
      containers: [{name: aws-node, image: "example.com/cni:1", env: [{name: ENABLE_POD_ENI, value: "true"}]}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: calico-node, namespace: kube-system}
spec:
  selector: {matchLabels: {k8s-app: calico-node}}
  template:
    metadata: {labels: {k8s-app: calico-node}}
    spec:
      hostNetwork: true
      containers: [{name: calico-node, image: "example.com/calico:1", env: [{name: CALICO_NETWORKING_BACKEND, value: none}]}]
---
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: deny, namespace: default}, spec: {podSelector: {}}}
---
apiVersion: v1
kind: Pod
metadata: {name: server, namespace: default, labels: {app: server}}
spec:
  nodeSelector: {none: "true"}
  containers: [{name: c, image: c, resources: {limits: {vpc.amazonaws.com/pod-eni: 1}}}]
---
{apiVersion: v1, kind: Service, metadata: {name: admits, namespace: default}, spec: {selector: {app: server}, ports: [{port: 443}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: converts, namespace: default}, spec: {selector: {app: server}, ports: [{port: 443}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: plain, namespace: default}, spec: {selector: {app: server}, ports: [{port: 443}]}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: admits}
webhooks:
  - {name: admits.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: default, name: admits}}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.converted.example.com}
spec:
  group: converted.example.com
  scope: Cluster
  names: {plural: widgets, kind: Widget}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
  conversion:
    strategy: Webhook
    webhook: {conversionReviewVersions: [v1], clientConfig: {service: {namespace: default, name: converts}}}
`

func TestWhatUsesTheOldCNIIsReadFromTheCluster(t *testing.T) {
	c := labtest.New(t)
	c.AddNodes(lab.Containerd, "a")
	c.Install(usersOfTheVPCCNI)
	daemon := func(name string) *appsv1.DaemonSet {
		set, err := c.Kube.AppsV1().DaemonSets("kube-system").Get(t.Context(), name, metav1.GetOptions{})
		c.Must(err)
		return set
	}
	c.Eventually("Calico has a node", func() bool { return daemon("calico-node").Status.DesiredNumberScheduled > 0 })
	losses, err := compared.Switch{From: daemon("aws-node")}.Losses(t.Context(), c.Client)
	require.NoError(t, err)
	possible := losses.Possible(func(compared.Loss) bool { return false })
	require.ErrorContains(t, possible, "loses the security groups of default/server")
	require.ErrorContains(t, possible, "way to the pods of default/admits, default/converts, which")
	require.ErrorContains(t, possible, "stops the enforcement of NetworkPolicies: default/deny")
}
