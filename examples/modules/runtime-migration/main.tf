terraform {
  required_providers {
    kubecycle = { source = "registry.terraform.io/kubecycle/kubecycle" }
  }
}

resource "kubecycle_cni_daemonset" "this" {
  for_each = var.daemonsets

  namespace         = split("/", each.key)[0]
  name              = split("/", each.key)[1]
  container_runtime = var.runtime
}

resource "kubecycle_node_runtime_migration" "this" {
  runtime             = var.runtime
  method              = var.method
  paused              = var.paused
  auto_scaling_groups = var.auto_scaling_groups
  wait_for_daemonsets = [for daemonset in kubecycle_cni_daemonset.this : daemonset.ref]
}
