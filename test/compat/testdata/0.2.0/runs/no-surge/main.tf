variable "paused" { default = false }
variable "gate_timeout" { default = "2m" }

resource "kubecycle_cni_daemonset" "aws_node" {
  name = "aws-node"

  container_runtime = "containerd"
}

resource "kubecycle_node_runtime_migration" "this" {
  runtime             = "containerd"
  method              = "auto_scaling"
  max_surge           = 0
  max_unavailable     = 1
  wait_for_daemonsets = [kubecycle_cni_daemonset.aws_node.ref]
  paused              = var.paused
  gate_timeout        = var.gate_timeout
}
