variable "vpc_id" {
  type = string
}

variable "subnet_ids" {
  type = list(string)
}

variable "control_plane_version" {
  type    = string
  default = "1.34"
}
