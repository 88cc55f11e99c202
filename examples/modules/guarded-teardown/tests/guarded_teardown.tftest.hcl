# Run this only against a cluster that may go: the clean-up after the test tears it down.
#
#   KUBECYCLE_ALLOW_TEARDOWN=scratch terraform test -var cluster_name=scratch -var vpc_id=vpc-...

variable "cluster_name" {
  type = string
}

variable "vpc_id" {
  type = string
}

provider "kubecycle" {
  eks = { cluster_name = var.cluster_name }
}

run "the_vpc_is_known_before_anything_exists" {
  command = plan

  assert {
    condition     = output.vpc_id == var.vpc_id
    error_message = "The cluster's module could not be planned from this output."
  }
}

run "each_step_has_one_guard_in_the_right_cluster" {
  assert {
    condition     = sort(concat(tolist(kubecycle_eks_teardown_guard.nodes.steps), tolist(kubecycle_eks_teardown_guard.controllers.steps))) == tolist(["karpenter", "load_balancers", "nodes"])
    error_message = "A step is missing, or held twice."
  }

  assert {
    condition     = endswith(kubecycle_eks_teardown_guard.nodes.cluster.eks_arn, ":${kubecycle_network_sweep.this.account_id}:cluster/${var.cluster_name}")
    error_message = "The guard and the sweep are not about the same cluster."
  }
}
