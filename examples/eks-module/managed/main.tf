# The one variable to change: to 1.33.5-20251209 for a patch, or to 1.34.1-20251209 for a minor version.
variable "release" {
  default = "1.33.5-20251103"
}

locals {
  # The group keeps its name for the release that it runs today. Any other release gives a new name, and so a new group.
  name = var.release == "1.33.5-20251103" ? "workers" : "workers-${replace(var.release, ".", "-")}"
}

module "eks" {
  source  = "terraform-aws-modules/eks/aws"
  version = "~> 21.0"

  name               = "prod"
  kubernetes_version = var.control_plane_version
  vpc_id             = var.vpc_id
  subnet_ids         = var.subnet_ids

  eks_managed_node_groups = {
    workers = {
      min_size     = 1
      desired_size = 1
      max_size     = 6

      name                           = local.name
      kubernetes_version             = regex("^\\d+\\.\\d+", var.release)
      ami_release_version            = var.release
      use_latest_ami_release_version = false

      # What these are today. Both would follow name, and the old nodes would lose their permissions and rules before any gate.
      iam_role_name       = "workers-eks-node-group"
      security_group_name = "prod-workers"
    }
  }
}

resource "kubecycle_node_group_guard" "workers" {
  cluster_name = module.eks.cluster_name
  node_group   = module.eks.eks_managed_node_groups["workers"].node_group_id

  versions = {
    release         = var.release
    launch_template = module.eks.eks_managed_node_groups["workers"].launch_template_latest_version
  }

  grow_new_group = true
  final_soak     = "15m"
  checks         = { errors = { cloudwatch_alarm = "checkout-5xx" } }
}
