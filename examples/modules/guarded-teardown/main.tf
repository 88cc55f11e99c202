# Listed from the last to be destroyed to the first. Order them through the variables and
# outputs: a depends_on on the module itself would put the sweep after the cluster too.

terraform {
  required_providers {
    kubecycle = { source = "registry.terraform.io/kubecycle/kubecycle" }
  }
}

resource "kubecycle_network_sweep" "this" {
  cluster_name       = var.cluster_name
  vpc_id             = var.vpc_id
  security_group_ids = var.security_group_ids
}

resource "kubecycle_eks_teardown_guard" "nodes" {
  cluster_name       = var.cluster_name
  enabled            = var.enabled
  steps              = ["nodes"]
  stop_daemonsets    = var.stop_daemonsets
  security_group_ids = var.security_group_ids

  depends_on = [kubecycle_network_sweep.this, var.cluster]
}

resource "kubecycle_eks_teardown_guard" "controllers" {
  cluster_name       = var.cluster_name
  enabled            = var.enabled
  steps              = ["load_balancers", "karpenter"]
  security_group_ids = var.security_group_ids

  depends_on = [kubecycle_eks_teardown_guard.nodes, var.controllers]
}
