resource "kubecycle_cni_migration" "this" {
  from = "kube-system/aws-node"
  to   = "kube-system/cilium"
}
