# What kubecycle_node_hook needs on top of rbac-plan.yaml and rbac-apply.yaml.
# Plan reads the Pod Security level of the hook's namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubecycle-hooks-plan
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubecycle-hooks-plan
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubecycle-hooks-plan}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: kubecycle-plan}
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: kubecycle-apply}
---
# Apply creates the hook's pod only as a dry run, to learn whether admission refuses it.
# A RoleBinding in each hook's namespace does as well as this ClusterRoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubecycle-hooks-apply
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubecycle-hooks-apply
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubecycle-hooks-apply}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: kubecycle-apply}
