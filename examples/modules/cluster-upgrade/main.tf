terraform {
  required_providers {
    kubecycle = { source = "registry.terraform.io/kubecycle/kubecycle" }
  }
}

resource "kubecycle_node_rollout" "this" {
  method                = "auto_scaling"
  launch_template_drift = true
  auto_scaling_groups   = var.groups
  triggers              = { control_plane = var.control_plane_version }

  order        = [var.system_nodes]
  topology_key = "topology.kubernetes.io/zone"
  soak         = var.revert ? "0s" : var.soak
  checks       = var.revert ? {} : { alarm = { cloudwatch_alarm = var.alarm } }
  drain        = var.drain
}
