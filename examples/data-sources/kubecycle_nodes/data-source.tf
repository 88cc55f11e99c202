data "kubecycle_nodes" "all" {}

output "docker_nodes" {
  value = [for name, runtime in data.kubecycle_nodes.all.runtimes : name if runtime == "docker"]
}
