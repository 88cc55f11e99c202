# What the teardown guards and kubecycle_teardown_blockers need to plan, on top of rbac-plan.yaml.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubecycle-teardown-plan
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kubecycle-teardown, kube-root-ca.crt]
    verbs: [get]
  - apiGroups: [""]
    resources: [services]
    verbs: [list]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [list]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gateways]
    verbs: [list]
  - apiGroups: [karpenter.sh]
    resources: [nodepools, nodeclaims]
    verbs: [list]
  - apiGroups: [karpenter.k8s.aws]
    resources: [ec2nodeclasses]
    verbs: [list]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubecycle-teardown-plan
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubecycle-teardown-plan}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: kubecycle-plan}
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: kubecycle-apply}
---
# What they need to apply and destroy, on top of rbac-apply.yaml. Only remove_finalizers uses patch.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubecycle-teardown-apply
rules:
  - apiGroups: [""]
    resources: [services]
    verbs: [delete, patch]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [delete, patch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gateways]
    verbs: [delete, patch]
  - apiGroups: [elbv2.k8s.aws]
    resources: [targetgroupbindings]
    verbs: [delete, patch]
  - apiGroups: [karpenter.sh]
    resources: [nodepools, nodeclaims]
    verbs: [delete, patch]
  - apiGroups: [karpenter.k8s.aws]
    resources: [ec2nodeclasses]
    verbs: [delete, patch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kubecycle-teardown]
    verbs: [update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubecycle-teardown-apply
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubecycle-teardown-apply}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: kubecycle-apply}
