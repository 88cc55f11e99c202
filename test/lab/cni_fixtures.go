package lab

// CNIAccess is what a VPC CNI release installs beside the DaemonSet in CNI.
const CNIAccess = `---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: aws-node, namespace: kube-system}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: amazon-vpc-cni, namespace: kube-system}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: aws-node}, rules: [{apiGroups: [""], resources: [nodes], verbs: [list]}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: aws-node}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: aws-node}
subjects: [{kind: ServiceAccount, name: aws-node, namespace: kube-system}]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: eniconfigs.crd.k8s.amazonaws.com}
spec:
  group: crd.k8s.amazonaws.com
  scope: Cluster
  names: {kind: ENIConfig, plural: eniconfigs}
  versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`

// OtherCNI has the shape of a CNI that replaces the VPC CNI.
const OtherCNI = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: cilium, namespace: kube-system}
spec:
  selector: {matchLabels: {k8s-app: cilium}}
  template:
    metadata: {labels: {k8s-app: cilium}}
    spec:
      hostNetwork: true
      tolerations: [{operator: Exists}]
      containers: [{name: agent, image: "example.com/cilium:1"}]
      volumes: [{name: cni-net-dir, hostPath: {path: /etc/cni/net.d}}]
`
