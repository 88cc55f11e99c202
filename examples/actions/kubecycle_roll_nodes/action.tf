# terraform apply -invoke=action.kubecycle_roll_nodes.workers
action "kubecycle_roll_nodes" "workers" {
  config {
    launch_template_drift = true
    method                = "auto_scaling"
    wait_for_daemonsets   = ["kube-system/aws-node"]
  }
}
