resource "kubecycle_vpc_cni_removal" "this" {
  mode                  = "delete"
  delete_addon          = true
  replacement_daemonset = "kube-system/cilium"

  # depends_on = [helm_release.cilium]
}

# Nodes that ran the VPC CNI keep its files, its rules and its pods' addresses.
resource "kubecycle_node_rollout" "this" {
  created_before      = kubecycle_vpc_cni_removal.this.removed_at
  method              = "auto_scaling"
  wait_for_daemonsets = ["kube-system/cilium"]
}
