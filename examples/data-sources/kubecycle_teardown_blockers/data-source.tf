data "kubecycle_teardown_blockers" "prod" {
  cluster_name = "prod"
}

output "would_be_deleted" {
  value = data.kubecycle_teardown_blockers.prod.owned
}

check "prod_can_be_torn_down" {
  assert {
    condition     = length(data.kubecycle_teardown_blockers.prod.blockers) == 0
    error_message = join("\n", data.kubecycle_teardown_blockers.prod.blockers)
  }
}
