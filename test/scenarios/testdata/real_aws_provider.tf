terraform {
  required_providers {
    aws       = { source = "hashicorp/aws" }
    kubecycle = { source = "registry.terraform.io/kubecycle/kubecycle" }
  }
}

variable "with" { type = string }
variable "image" { type = string }
variable "endpoint" { type = string }
variable "authority" { type = string }

provider "aws" {
  skip_metadata_api_check    = true
  skip_requesting_account_id = true
}

provider "kubecycle" {
  eks = { cluster_name = "prod" }
}

resource "aws_vpc" "this" {
  cidr_block = "10.0.0.0/16"
}

resource "aws_subnet" "this" {
  vpc_id            = aws_vpc.this.id
  cidr_block        = "10.0.0.0/20"
  availability_zone = "eu-west-1a"

  timeouts { delete = "30s" }
}

resource "aws_security_group" "nodes" {
  name   = "nodes"
  vpc_id = aws_vpc.this.id

  timeouts { delete = "30s" }
}

resource "kubecycle_network_sweep" "this" {
  count              = var.with == "sweep" ? 1 : 0
  cluster_name       = "prod"
  vpc_id             = aws_subnet.this.vpc_id
  security_group_ids = [aws_security_group.nodes.id]
}

resource "aws_eks_cluster" "this" {
  name     = "prod"
  role_arn = "arn:aws:iam::123456789012:role/eks"
  tags     = { "lab/endpoint" = var.endpoint, "lab/certificate-authority" = var.authority }

  vpc_config { subnet_ids = [aws_subnet.this.id] }

  depends_on = [kubecycle_network_sweep.this]
}

resource "aws_launch_template" "nodes" {
  image_id               = var.image
  instance_type          = "m5.large"
  vpc_security_group_ids = [aws_security_group.nodes.id]
}

resource "aws_autoscaling_group" "nodes" {
  name                = "nodes"
  min_size            = 2
  max_size            = 2
  vpc_zone_identifier = [aws_subnet.this.id]

  launch_template {
    id      = aws_launch_template.nodes.id
    version = "$Latest"
  }

  depends_on = [aws_eks_cluster.this]
}

resource "kubecycle_eks_teardown_guard" "this" {
  count        = var.with == "guard" ? 1 : 0
  cluster_name = aws_eks_cluster.this.name
  depends_on   = [aws_autoscaling_group.nodes]
}
