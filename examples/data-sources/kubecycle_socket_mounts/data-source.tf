data "kubecycle_socket_mounts" "all" {
  runtime = "containerd"
}

output "fix_before_migrating" {
  value = data.kubecycle_socket_mounts.all.would_break
}
