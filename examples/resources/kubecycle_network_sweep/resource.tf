variable "vpc_id" {
  type = string
}

resource "kubecycle_network_sweep" "this" {
  cluster_name = "prod"
  vpc_id       = var.vpc_id
}

# Build the cluster from this, so that it is destroyed before the sweep and the VPC after.
output "vpc_id" {
  value = kubecycle_network_sweep.this.vpc_id
}
