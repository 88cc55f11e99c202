variable "cluster_name" {
  description = "The EKS cluster, as a plain name. An output of the cluster's own module would make a cycle."
  type        = string
}

variable "vpc_id" {
  description = "The cluster's VPC. It is destroyed after the sweep."
  type        = string
}

variable "cluster" {
  description = "What must stand until the nodes are empty: the cluster, its nodes, the provider's access and the route out, as in [module.eks, module.vpc]."
  type        = any
  default     = null
}

variable "controllers" {
  description = "What must run until load balancers and Karpenter's instances are gone: those controllers and their IAM roles."
  type        = any
  default     = null
}

variable "security_group_ids" {
  description = "Security groups that only this cluster uses, and that are made outside its module."
  type        = set(string)
  default     = null
}

variable "stop_daemonsets" {
  description = "DaemonSets to stop before the CNI, as namespace/name. All by default."
  type        = set(string)
  default     = null
}

variable "enabled" {
  description = "Apply false before removing the module from a cluster that stays."
  type        = bool
  default     = true
}
