variable "name" {}
variable "cidr" {}
variable "azs" {}
variable "private_subnets" {}
variable "public_subnets" {}
variable "enable_nat_gateway" {}
variable "single_nat_gateway" {}

resource "terraform_data" "this" {
  input = [var.name, var.cidr, var.azs, var.private_subnets, var.public_subnets, var.enable_nat_gateway, var.single_nat_gateway]
}

output "vpc_id" { value = terraform_data.this.id }
output "private_subnets" { value = [terraform_data.this.id] }
