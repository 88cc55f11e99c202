variable "runtime" {
  description = "The runtime that every node should run."
  type        = string
  default     = "containerd"
}

variable "daemonsets" {
  description = "The DaemonSets that mount a runtime socket, as namespace/name."
  type        = set(string)
  default     = ["kube-system/aws-node"]
}

variable "method" {
  description = "How a node is renewed."
  type        = string
  default     = "auto_scaling"
}

variable "auto_scaling_groups" {
  description = "Launch template versions by group. Null means all groups."
  type        = map(string)
  default     = null
}

variable "paused" {
  description = "Prepares the DaemonSets, and renews no node."
  type        = bool
  default     = false
}
