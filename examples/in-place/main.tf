resource "kubecycle_cni_daemonset" "aws_node" {
  name              = "aws-node"
  container_runtime = "containerd"
}

resource "kubecycle_node_runtime_migration" "this" {
  runtime             = "containerd"
  wait_for_daemonsets = [kubecycle_cni_daemonset.aws_node.ref]

  method   = "in_place"
  in_place = { image = "example.com/to-containerd:1", command = ["/migrate.sh"], reboot = true }
}

# Raise the label's value for each round of patches.
resource "kubecycle_node_rollout" "patches" {
  matching     = "patch-level != 2026-12"
  gate_timeout = "30m"

  method = "in_place"
  in_place = {
    image       = "busybox"
    command     = ["sh", "-c", "apt-get update && apt-get --yes upgrade"]
    environment = { DEBIAN_FRONTEND = "noninteractive" }
    reboot      = true
    set_labels  = { patch-level = "2026-12" }
  }

  depends_on = [kubecycle_node_runtime_migration.this]
}
