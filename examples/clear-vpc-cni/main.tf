# For nodes that cannot be replaced after a move to another CNI. Apply it once aws-node is gone,
# then restart the pods that got their address from it: they lose their routes.
variable "image" {
  description = "Any image that has chroot."
  type        = string
  default     = "public.ecr.aws/docker/library/busybox:1.37"
}

resource "kubecycle_node_hook" "clear_vpc_cni" {
  name    = "clear-vpc-cni"
  image   = var.image
  command = ["chroot", "/rootfs", "/bin/sh", "-c", replace(file("${path.module}/clear.sh"), "\r\n", "\n")]
}
