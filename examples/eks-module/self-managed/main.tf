variable "ami_id" {
  type = string
}

module "eks" {
  source  = "terraform-aws-modules/eks/aws"
  version = "~> 21.0"

  name               = "prod"
  kubernetes_version = "1.34"
  vpc_id             = var.vpc_id
  subnet_ids         = var.subnet_ids

  self_managed_node_groups = {
    workers = {
      min_size     = 1
      desired_size = 2
      max_size     = 6
      ami_id       = var.ami_id

      # The module would start an instance refresh, which terminates nodes with no drain.
      instance_refresh = {}
    }
  }
}

resource "kubecycle_node_rollout" "workers" {
  method                = "auto_scaling"
  launch_template_drift = true
  auto_scaling_groups = {
    for group in module.eks.self_managed_node_groups : group.autoscaling_group_name => group.launch_template_latest_version
  }

  checks = { errors = { cloudwatch_alarm = "checkout-5xx" } }
}
