variable "image_id" {
  type = string
}

variable "subnet_ids" {
  type = list(string)
}

resource "aws_launch_template" "nodes" {
  name          = "nodes"
  image_id      = var.image_id
  instance_type = "m5.large"
}

resource "aws_autoscaling_group" "nodes" {
  name                = "nodes"
  min_size            = 2
  max_size            = 4
  vpc_zone_identifier = var.subnet_ids

  launch_template {
    id      = aws_launch_template.nodes.id
    version = aws_launch_template.nodes.latest_version
  }
}

# A new image_id and the roll that it causes are one apply.
resource "kubecycle_node_rollout" "nodes" {
  method                = "auto_scaling"
  launch_template_drift = true
  auto_scaling_groups   = { (aws_autoscaling_group.nodes.name) = aws_launch_template.nodes.latest_version }
}
