variable "cluster_name" {}

resource "terraform_data" "this" {
  input = [var.cluster_name]
}

output "queue_name" { value = terraform_data.this.id }
