resource "kubecycle_cni_daemonset" "aws_node" {
  name              = "aws-node"
  container_runtime = "containerd"
}

resource "kubecycle_node_runtime_migration" "this" {
  runtime             = "containerd"
  method              = "auto_scaling"
  wait_for_daemonsets = [kubecycle_cni_daemonset.aws_node.ref]
}
