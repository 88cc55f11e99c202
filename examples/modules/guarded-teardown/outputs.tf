output "vpc_id" {
  description = "The VPC, for the cluster's module, which is then destroyed before the sweep."
  value       = kubecycle_network_sweep.this.vpc_id
}

output "controllers_cluster_name" {
  description = "The cluster's name, for the controllers' releases, which are then uninstalled while the nodes still run."
  value       = kubecycle_eks_teardown_guard.nodes.cluster_name
}

output "workloads_cluster_name" {
  description = "The cluster's name, for workloads, which are then destroyed first."
  value       = kubecycle_eks_teardown_guard.controllers.cluster_name
}
