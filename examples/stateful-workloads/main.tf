resource "kubecycle_node_rollout" "this" {
  launch_template_drift = true
  method                = "auto_scaling"

  drain = {
    rules = [
      { namespace = "ci", action = "wait" },
      { selector = "app=cassandra", delete_local_volumes = true },
    ]
  }
}
