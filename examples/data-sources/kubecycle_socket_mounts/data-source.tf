data "kubecycle_socket_mounts" "all" {
  runtime = "containerd"
}

output "mend_before_migrating" {
  value = data.kubecycle_socket_mounts.all.would_break
}
