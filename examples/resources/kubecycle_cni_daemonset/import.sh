terraform import kubecycle_cni_daemonset.aws_node kube-system/aws-node
