# What kubectl kubecycle needs. With the first binding alone it can check, and show the status and the history.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubecycle-on-call-reads
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubecycle-plan}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: kubecycle-on-call}
---
# skip
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubecycle-on-call
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubecycle-on-call
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubecycle-on-call}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: kubecycle-on-call}
---
# stop, abort and resume
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubecycle-on-call
  namespace: kube-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kubecycle]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kubecycle-on-call
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubecycle-on-call}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: kubecycle-on-call}
