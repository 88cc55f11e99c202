variable "control_plane_version" {
  description = "The version attribute of the cluster's resource, so that the nodes follow the control plane."
  type        = string
}

variable "groups" {
  description = "Launch template versions by Auto Scaling group, the system group among them."
  type        = map(string)
}

variable "system_nodes" {
  description = "A label selector for the nodes that go first."
  type        = string
  default     = "pool=system"
}

variable "alarm" {
  description = "The name or ARN of the CloudWatch alarm that stops the roll."
  type        = string
}

variable "soak" {
  description = "How long the alarm must stay quiet after each node."
  type        = string
  default     = "5m"
}

variable "revert" {
  description = "Leaves out the alarm and the soak. Putting the old image back after a failed roll does not need it."
  type        = bool
  default     = false
}

variable "drain" {
  description = "As in kubecycle_node_rollout."
  type        = any
  default     = null
}
