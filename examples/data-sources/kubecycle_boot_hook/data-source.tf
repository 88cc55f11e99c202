data "kubecycle_boot_hook" "gluster" {
  name        = "gluster"
  image       = "busybox:1.37"
  command     = ["chroot", "/rootfs", "apt-get", "install", "-y", "glusterfs-client"]
  environment = { DEBIAN_FRONTEND = "noninteractive" }
}

output "user_data_part" {
  value = data.kubecycle_boot_hook.gluster.script
}
