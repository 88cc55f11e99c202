resource "kubecycle_node_runtime_migration" "this" {
  runtime             = "containerd"
  runtime_version     = ">= 2.0, != 2.2.3"
  method              = "auto_scaling"
  wait_for_daemonsets = ["kube-system/aws-node"]
  max_surge           = "25%"
  soak                = "5m"
  drain               = { timeout = "30m", delete_emptydir_data = true }
}
