variable "teardown" {
  description = "Set for the one run that destroys: terraform destroy -var teardown=true"
  type        = bool
  default     = false
}

provider "kubecycle" {
  eks            = { cluster_name = "prod" }
  allow_teardown = var.teardown ? ["prod"] : []
}

resource "kubecycle_eks_teardown_guard" "this" {
  cluster_name = "prod"

  # Destroyed before the nodes, the provider's access and the route out:
  # depends_on = [module.eks, module.vpc]
}
