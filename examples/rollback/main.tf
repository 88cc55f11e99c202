variable "rollback" {
  description = "The id of a run to go back on"
  type        = string
  default     = null
}

resource "kubecycle_node_rollout" "workers" {
  method                = "auto_scaling"
  launch_template_drift = true
  rollback              = var.rollback
}

output "run" {
  value = kubecycle_node_rollout.workers.last_run.id
}
