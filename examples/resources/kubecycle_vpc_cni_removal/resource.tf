resource "kubecycle_vpc_cni_removal" "this" {
  mode                  = "delete"
  cluster_name          = "prod"
  delete_addon          = true
  replacement_daemonset = "kube-system/cilium"

  # An aws-node that you installed yourself stays.
  keep_labels = { installed-by-me = "yes" }
}
