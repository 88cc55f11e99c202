data "kubecycle_boot_hook" "iscsi" {
  name    = "iscsi"
  image   = "public.ecr.aws/docker/library/busybox:1.37"
  command = ["chroot", "/rootfs", "yum", "install", "-y", "iscsi-initiator-utils"]
}

variable "cluster" {
  type = object({ name = string, endpoint = string, certificate_authority = string, service_cidr = string })
}

locals {
  hook = { type = "text/x-shellscript", content = data.kubecycle_boot_hook.iscsi.script }

  # With an image of your own choosing, the hook comes before the part that joins the cluster.
  # A managed node group on its default image adds that part itself, so give it the hook alone.
  parts = {
    managed = [local.hook]
    al2 = [local.hook, {
      type    = "text/x-shellscript"
      content = "#!/bin/sh\n/etc/eks/bootstrap.sh ${var.cluster.name}\n"
    }]
    al2023 = [local.hook, {
      type = "application/node.eks.aws"
      content = yamlencode({
        apiVersion = "node.eks.aws/v1alpha1"
        kind       = "NodeConfig"
        spec = { cluster = {
          name                 = var.cluster.name
          apiServerEndpoint    = var.cluster.endpoint
          certificateAuthority = var.cluster.certificate_authority
          cidr                 = var.cluster.service_cidr
        } }
      })
    }]
  }
}

output "user_data" {
  description = "For the user_data of an aws_launch_template, by kind of node."
  value = { for kind, parts in local.parts : kind => base64encode(join("\n", concat(
    ["MIME-Version: 1.0", "Content-Type: multipart/mixed; boundary=\"PART\"", ""],
    [for part in parts : "--PART\nContent-Type: ${part.type}\n\n${part.content}"],
    ["--PART--", ""],
  ))) }
}
