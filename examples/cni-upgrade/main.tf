variable "cni_image" {
  type = string
}

variable "paused" {
  type    = bool
  default = true
}

resource "kubecycle_cni_daemonset" "aws_node" {
  name   = "aws-node"
  images = { aws-node = var.cni_image }
}

resource "kubecycle_node_rollout" "cni" {
  daemonsets = [kubecycle_cni_daemonset.aws_node.ref]
  method     = "restart_pods"
  paused     = var.paused
}

output "stale_nodes" {
  value = kubecycle_node_rollout.cni.pending_nodes
}
