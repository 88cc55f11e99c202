output "complete" {
  description = "Whether every node runs what its group launches now."
  value       = kubecycle_node_rollout.this.complete
}

output "last_run" {
  description = "When the last apply ran, and the seconds that it spent on each node."
  value       = kubecycle_node_rollout.this.last_run
}
