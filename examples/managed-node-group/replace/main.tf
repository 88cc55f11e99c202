variable "release_version" {
  type = string
}

variable "node_role_arn" {
  type = string
}

variable "subnet_ids" {
  type = list(string)
}

# A new release is a new name, and so a new group. EKS never updates one in place.
resource "aws_eks_node_group" "workers" {
  cluster_name    = "prod"
  node_group_name = "workers-${replace(var.release_version, ".", "-")}"
  release_version = var.release_version
  node_role_arn   = var.node_role_arn
  subnet_ids      = var.subnet_ids

  scaling_config {
    min_size     = 2
    desired_size = 2
    max_size     = 4
  }

  lifecycle {
    create_before_destroy = true
  }
}

resource "kubecycle_node_group_guard" "workers" {
  cluster_name = "prod"
  node_group   = aws_eks_node_group.workers.id
  versions     = { release = var.release_version }
  final_soak   = "15m"

  checks = {
    errors  = { cloudwatch_alarm = "checkout-5xx" }
    network = { pod_network = { image = "busybox" } }
  }

  lifecycle {
    create_before_destroy = true
  }
}
