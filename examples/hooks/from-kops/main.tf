# On the nodes that exist, and on those that join.
resource "kubecycle_node_hook" "nfs" {
  name        = "nfs"
  image       = "busybox:1.37"
  command     = ["chroot", "/rootfs", "apt-get", "install", "-y", "nfs-common"]
  environment = { DEBIAN_FRONTEND = "noninteractive" }
}

# Or at boot, when it must precede the kubelet.
data "kubecycle_boot_hook" "nfs" {
  name        = "nfs"
  before      = ["kubelet.service"]
  image       = "busybox:1.37"
  command     = ["chroot", "/rootfs", "apt-get", "install", "-y", "nfs-common"]
  environment = { DEBIAN_FRONTEND = "noninteractive" }
}
