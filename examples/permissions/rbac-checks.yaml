# What checks need on top of rbac-plan.yaml and rbac-apply.yaml.
# job and pod_network, in the namespace that they run in. rbac-apply.yaml has this for kube-system.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubecycle-checks
  namespace: kube-system
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kubecycle-checks
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubecycle-checks}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: kubecycle-apply}
---
# prometheus with a service. Plan runs the query too.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubecycle-queries
rules:
  - apiGroups: [""]
    resources: [services/proxy]
    resourceNames: ["prometheus:9090"] # as the check writes it, less the namespace
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubecycle-queries
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubecycle-queries}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: kubecycle-plan}
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: kubecycle-apply}
