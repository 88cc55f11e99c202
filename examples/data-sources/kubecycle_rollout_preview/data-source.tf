data "kubecycle_rollout_preview" "this" {
  runtime = "containerd"
  method  = "auto_scaling"
}

resource "kubecycle_node_runtime_migration" "this" {
  runtime = "containerd"
  method  = "auto_scaling"

  lifecycle {
    precondition {
      condition     = data.kubecycle_rollout_preview.this.ready
      error_message = join("\n", [for blocker in data.kubecycle_rollout_preview.this.blockers : "${blocker.object} ${blocker.cause}"])
    }
  }
}
