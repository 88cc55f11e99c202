variable "paused" { default = false }
variable "gate_timeout" { default = "2m" }
variable "image" { default = "example.com/cni:v1.11.5" }

resource "kubecycle_cni_daemonset" "aws_node" {
  name = "aws-node"

  images = { aws-node = var.image }
}

resource "kubecycle_node_rollout" "this" {
  daemonsets   = [kubecycle_cni_daemonset.aws_node.ref]
  method       = "restart_pods"
  paused       = var.paused
  gate_timeout = var.gate_timeout
}
