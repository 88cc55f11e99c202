# Move the workers from Amazon Linux 2 to 2023, ten nodes an apply.
resource "kubecycle_node_rollout" "al2023" {
  os_image            = "^Amazon Linux 2023"
  kubelet_version     = ">= 1.33"
  node_selector       = { "eks.amazonaws.com/nodegroup" = "workers" }
  method              = "auto_scaling"
  max_nodes_per_apply = 10
}

# Renew every older Karpenter node once.
resource "kubecycle_node_rollout" "forced" {
  created_before = "2026-12-01T00:00:00Z"
  node_selector  = { "karpenter.sh/nodepool" = "default" }
  method         = "karpenter"
}
