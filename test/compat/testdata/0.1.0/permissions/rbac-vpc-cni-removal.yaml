# What kubecycle_vpc_cni_removal needs to plan, on top of rbac-plan.yaml.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubecycle-vpc-cni-removal-plan
rules:
  - apiGroups: ["", rbac.authorization.k8s.io]
    resources: [serviceaccounts, clusterroles, clusterrolebindings]
    resourceNames: [aws-node]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kubecycle-vpc-cni, amazon-vpc-cni, kube-root-ca.crt]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cilium-config]
    verbs: [list]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [eniconfigs.crd.k8s.amazonaws.com, policyendpoints.networking.k8s.aws]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubecycle-vpc-cni-removal-plan
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubecycle-vpc-cni-removal-plan}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: kubecycle-plan}
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: kubecycle-apply}
---
# What it needs to apply, on top of rbac-apply.yaml.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubecycle-vpc-cni-removal-apply
rules:
  - apiGroups: ["", rbac.authorization.k8s.io]
    resources: [serviceaccounts, clusterroles, clusterrolebindings]
    resourceNames: [aws-node]
    verbs: [delete]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kubecycle-vpc-cni]
    verbs: [update, delete]
  # Only delete_config_map and delete_crds use these two.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [amazon-vpc-cni]
    verbs: [delete]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [eniconfigs.crd.k8s.amazonaws.com, policyendpoints.networking.k8s.aws]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubecycle-vpc-cni-removal-apply
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubecycle-vpc-cni-removal-apply}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: kubecycle-apply}
