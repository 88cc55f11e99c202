variable "rolling" {
  description = "Set it for the apply that changes release_version."
  type        = bool
  default     = false
}

variable "release_version" {
  type = string
}

variable "node_role_arn" {
  type = string
}

variable "subnet_ids" {
  type = list(string)
}

# The name is a literal, since a reference to the group would be a cycle. With a name that matches no group the preview is not ready.
data "kubecycle_rollout_preview" "workers" {
  all_nodes            = true
  auto_scaling_groups  = { workers = "" }
  allow_missing_groups = true
  checks               = { errors = { cloudwatch_alarm = "checkout-5xx" } }

  # As EKS drains
  drain = { delete_emptydir_data = true }
}

resource "aws_eks_node_group" "workers" {
  cluster_name    = "prod"
  node_group_name = "workers"
  release_version = var.release_version
  node_role_arn   = var.node_role_arn
  subnet_ids      = var.subnet_ids

  scaling_config {
    min_size     = 2
    desired_size = 2
    max_size     = 4
  }

  lifecycle {
    # A precondition is checked in every plan, also in one that leaves the group alone.
    precondition {
      condition     = data.kubecycle_rollout_preview.workers.ready || !var.rolling
      error_message = join("\n", [for blocker in data.kubecycle_rollout_preview.workers.blockers : "${blocker.object} ${blocker.cause}"])
    }
  }
}
