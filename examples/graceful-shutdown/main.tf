# A part of the launch template's user data on Amazon Linux 2023, with the content type
# application/node.eks.aws. The kubelet then holds up a shutdown to stop its pods in order.
output "node_config" {
  value = yamlencode({
    apiVersion = "node.eks.aws/v1alpha1"
    kind       = "NodeConfig"
    spec = {
      kubelet = {
        config = { shutdownGracePeriod = "60s", shutdownGracePeriodCriticalPods = "15s" }
      }
    }
  })
}

data "kubecycle_nodes" "all" {
  read_kubelet_config = true
}

output "nodes_without_graceful_shutdown" {
  value = [for name, on in data.kubecycle_nodes.all.graceful_shutdown : name if !on]
}
