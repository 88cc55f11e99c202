# What apply needs on top of rbac-plan.yaml.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubecycle-apply
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create, list] # an error gives the cause that an Event names
  # kubecycle_cni_daemonset and kubecycle_cni_migration
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [create, patch, delete]
  # The same two, and drains
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [patch, delete]
  # Rolls, which follow the cluster from node to node
  - apiGroups: ["", apps, batch, policy, storage.k8s.io]
    resources: [nodes, pods, persistentvolumes, services, namespaces, resourcequotas, deployments, statefulsets, jobs,
      poddisruptionbudgets, volumeattachments]
    verbs: [watch]
  # Drains, and the gates after them
  - apiGroups: [""]
    resources: [pods, pods/eviction]
    verbs: [create] # outside kube-system, a pod is created only in a dry run
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, delete] # only delete_local_volumes and delete_volumes delete
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments]
    verbs: [list]
  - apiGroups: [apps]
    resources: [replicasets, statefulsets]
    verbs: [get]
  # The method karpenter
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims]
    verbs: [create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubecycle-apply
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubecycle-apply}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: kubecycle-apply}
---
# The Lease and the records of progress. RBAC cannot limit create to a name.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubecycle-apply
  namespace: kube-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kubecycle]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kubecycle-rollout, kubecycle-history]
    verbs: [update, delete]
  # The check of a roll that changes the network. kubecycle_cni_migration needs create in the namespace of the old CNI.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kubecycle-apply
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubecycle-apply}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: kubecycle-apply}
