provider "kubecycle" { allow_teardown = ["prod"] }

resource "kubecycle_eks_teardown_guard" "this" { cluster_name = "prod" }
