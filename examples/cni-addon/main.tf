variable "cluster_name" {
  type = string
}

variable "cni_version" {
  type = string
}

resource "kubecycle_cni_daemonset" "aws_node" {
  name = "aws-node"
}

resource "aws_eks_addon" "vpc_cni" {
  cluster_name  = var.cluster_name
  addon_name    = "vpc-cni"
  addon_version = var.cni_version

  resolve_conflicts_on_update = "PRESERVE" # OVERWRITE would put RollingUpdate back.

  depends_on = [kubecycle_cni_daemonset.aws_node]
}

resource "kubecycle_node_rollout" "cni" {
  daemonsets = [kubecycle_cni_daemonset.aws_node.id]
  method     = "restart_pods"
  triggers   = { version = aws_eks_addon.vpc_cni.addon_version }
}
