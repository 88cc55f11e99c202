variable "name" {}
variable "kubernetes_version" {}
variable "vpc_id" {}
variable "subnet_ids" {}
variable "endpoint_public_access" {}
variable "enable_cluster_creator_admin_permissions" {}
variable "addons" {}
variable "eks_managed_node_groups" {}

resource "terraform_data" "this" {
  input = [var.name, var.kubernetes_version, var.vpc_id, var.subnet_ids, var.endpoint_public_access, var.enable_cluster_creator_admin_permissions, var.addons, var.eks_managed_node_groups]
}

output "cluster_name" { value = terraform_data.this.id }
output "cluster_endpoint" { value = terraform_data.this.id }
output "cluster_certificate_authority_data" { value = terraform_data.this.id }
