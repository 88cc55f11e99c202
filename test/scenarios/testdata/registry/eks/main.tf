# Stands for terraform-aws-modules/eks 21, with what decides the order of a change: the resources, their names and their lifecycles.

variable "name" {}
variable "kubernetes_version" {}
variable "vpc_id" {}
variable "subnet_ids" {}
variable "endpoint_public_access" { default = false }
variable "enable_cluster_creator_admin_permissions" { default = false }
variable "addons" { default = {} }
variable "eks_managed_node_groups" { default = {} }
variable "self_managed_node_groups" { default = {} }

locals {
  managed = {
    for key, group in var.eks_managed_node_groups : key => merge({ name = key, kubernetes_version = var.kubernetes_version, ami_release_version = null }, group)
  }
}

resource "aws_eks_cluster" "this" {
  name     = var.name
  version  = var.kubernetes_version
  role_arn = "arn:aws:iam::123456789012:role/eks"

  vpc_config { subnet_ids = var.subnet_ids }
}

resource "aws_iam_role" "managed" {
  for_each = local.managed

  name_prefix        = "${try(each.value.iam_role_name, "${each.value.name}-eks-node-group")}-"
  assume_role_policy = jsonencode({ Version = "2012-10-17", Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" } }] })
}

resource "aws_launch_template" "managed" {
  for_each = local.managed

  name_prefix            = "${each.key}-"
  description            = "For ${each.value.name}"
  key_name               = try(each.value.key_name, null)
  update_default_version = true

  tag_specifications {
    resource_type = "instance"
    tags          = { Name = each.value.name }
  }

  lifecycle { create_before_destroy = true }
}

resource "aws_eks_node_group" "this" {
  for_each = local.managed

  cluster_name           = aws_eks_cluster.this.id
  node_group_name_prefix = "${each.value.name}-"
  node_role_arn          = aws_iam_role.managed[each.key].arn
  subnet_ids             = var.subnet_ids
  version                = each.value.kubernetes_version
  release_version        = each.value.ami_release_version

  scaling_config {
    min_size     = each.value.min_size
    desired_size = each.value.desired_size
    max_size     = each.value.max_size
  }

  launch_template {
    id      = aws_launch_template.managed[each.key].id
    version = aws_launch_template.managed[each.key].default_version
  }

  lifecycle {
    create_before_destroy = true
    ignore_changes        = [scaling_config[0].desired_size]
  }
}

resource "aws_launch_template" "self_managed" {
  for_each = var.self_managed_node_groups

  name_prefix            = "${each.key}-"
  image_id               = each.value.ami_id
  instance_type          = "m6i.large"
  update_default_version = true

  lifecycle { create_before_destroy = true }
}

resource "aws_autoscaling_group" "this" {
  for_each = var.self_managed_node_groups

  name_prefix         = "${each.key}-"
  min_size            = each.value.min_size
  desired_capacity    = each.value.desired_size
  max_size            = each.value.max_size
  vpc_zone_identifier = var.subnet_ids

  launch_template {
    id      = aws_launch_template.self_managed[each.key].id
    version = aws_launch_template.self_managed[each.key].default_version
  }

  dynamic "instance_refresh" {
    for_each = can(each.value.instance_refresh) ? [] : [1]
    content { strategy = "Rolling" }
  }

  tag {
    key                 = "kubernetes.io/cluster/${aws_eks_cluster.this.id}"
    value               = "owned"
    propagate_at_launch = true
  }

  lifecycle {
    create_before_destroy = true
    ignore_changes        = [desired_capacity]
  }
}

output "cluster_name" { value = aws_eks_cluster.this.name }
output "cluster_endpoint" { value = aws_eks_cluster.this.endpoint }
output "cluster_certificate_authority_data" { value = aws_eks_cluster.this.certificate_authority[0].data }

output "eks_managed_node_groups" {
  value = {
    for key, group in aws_eks_node_group.this : key => {
      node_group_id                  = group.id
      launch_template_latest_version = aws_launch_template.managed[key].latest_version
    }
  }
}

output "self_managed_node_groups" {
  value = {
    for key, group in aws_autoscaling_group.this : key => {
      autoscaling_group_name         = group.name
      launch_template_latest_version = aws_launch_template.self_managed[key].latest_version
    }
  }
}
