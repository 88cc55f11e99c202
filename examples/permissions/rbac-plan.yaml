# What plan and refresh need. It only reads, and reads no Secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubecycle-plan
rules:
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [get, list]
  - apiGroups: [apps]
    resources: [daemonsets, controllerrevisions]
    verbs: [get, list]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kubecycle-rollout, kubecycle-history]
    verbs: [get]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kubecycle]
    verbs: [get]
  # Where pods can go, what they hold, and what will be down
  - apiGroups: [""]
    resources: [persistentvolumes, persistentvolumeclaims, namespaces, services, resourcequotas]
    verbs: [list]
  - apiGroups: ["*"]
    resources: ["*/scale"]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets]
    verbs: [list]
  # Which load balancers send requests to a node or a pod
  - apiGroups: [elbv2.k8s.aws]
    resources: [targetgroupbindings]
    verbs: [list]
  # What a switch of the CNI would lose
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cilium-config, kube-flannel-cfg]
    verbs: [get]
  - apiGroups: [networking.k8s.io, admissionregistration.k8s.io, apiregistration.k8s.io]
    resources: [networkpolicies, mutatingwebhookconfigurations, validatingwebhookconfigurations, apiservices]
    verbs: [list]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list]
  # The method karpenter
  - apiGroups: [karpenter.sh]
    resources: [nodepools, nodeclaims]
    verbs: [get, list]
  - apiGroups: [karpenter.k8s.aws]
    resources: [ec2nodeclasses]
    verbs: [get]
  # kubecycle_socket_mounts, the Jobs of checks, and those that an eviction would fail
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubecycle-plan
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubecycle-plan}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: kubecycle-plan}
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: kubecycle-apply}
