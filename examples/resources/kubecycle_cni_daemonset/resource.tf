resource "kubecycle_cni_daemonset" "aws_node" {
  name              = "aws-node"
  update_strategy   = "OnDelete"
  container_runtime = "containerd"
  images            = { aws-node = "example.com/amazon-k8s-cni:v1.11.5" }
  env               = { aws-node = { WARM_IP_TARGET = "5" } }
}
