provider "kubecycle" { allow_teardown = ["prod/nodes"] }

resource "kubecycle_node_group_guard" "this" {
  cluster_name       = "prod"
  auto_scaling_group = "nodes"
}
