import {
  to       = kubecycle_cni_daemonset.aws_node
  identity = { namespace = "kube-system", name = "aws-node" }
}
