resource "kubecycle_node_runtime_migration" "this" {
  runtime         = "containerd"
  runtime_version = ">= 2.0"
  method          = "external"
  gate_timeout    = "2m"
  drain           = { start_replacements_first = true }
}
