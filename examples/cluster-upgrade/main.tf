variable "control_plane_version" {
  description = "As in aws_eks_cluster.this.version"
  type        = string
}

variable "images" {
  type = object({ old = string, new = string })
}

variable "revert" {
  type    = bool
  default = false
}

variable "soak" {
  type    = string
  default = "5m"
}

variable "subnet_ids" {
  type = list(string)
}

resource "aws_launch_template" "nodes" {
  for_each      = toset(["system", "web"])
  name          = each.key
  image_id      = var.revert ? var.images.old : var.images.new
  instance_type = "m5.large"
}

resource "aws_autoscaling_group" "nodes" {
  for_each            = aws_launch_template.nodes
  name                = each.key
  min_size            = 2
  max_size            = 4
  vpc_zone_identifier = var.subnet_ids

  launch_template {
    id      = each.value.id
    version = each.value.latest_version
  }
}

module "upgrade" {
  source                = "../modules/cluster-upgrade"
  control_plane_version = var.control_plane_version
  groups                = { for key, group in aws_autoscaling_group.nodes : group.name => aws_launch_template.nodes[key].latest_version }
  system_nodes          = "pool=system"
  alarm                 = "checkout-5xx"
  soak                  = var.soak
}
