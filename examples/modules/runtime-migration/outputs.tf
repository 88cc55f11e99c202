output "pending_nodes" {
  description = "The nodes that are still to be renewed, with the reason for each."
  value       = kubecycle_node_runtime_migration.this.pending_nodes
}

output "sockets" {
  description = "The socket that each DaemonSet mounts on new nodes."
  value       = { for key, daemonset in kubecycle_cni_daemonset.this : key => daemonset.socket_path }
}
