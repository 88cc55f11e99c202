resource "kubecycle_cni_daemonset" "aws_node" {
  name = "aws-node"

  container_runtime = "containerd"
  update_strategy   = "RollingUpdate"
}
