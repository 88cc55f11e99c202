resource "kubecycle_node_hook" "gluster" {
  name        = "gluster"
  image       = "busybox:1.37"
  command     = ["chroot", "/rootfs", "apt-get", "install", "-y", "glusterfs-client"]
  environment = { DEBIAN_FRONTEND = "noninteractive" }

  node_selector = { "example.com/storage" = "gluster" }
  max_parallel  = 2
}
