variable "node_group" {
  description = "As in aws_eks_node_group.workers.id, of a group with create_before_destroy"
  type        = string
}

resource "kubecycle_node_group_guard" "workers" {
  cluster_name    = "prod"
  node_group      = var.node_group
  max_unavailable = 2
  drain           = { timeout = "30m", delete_emptydir_data = true }

  lifecycle {
    create_before_destroy = true
  }
}
