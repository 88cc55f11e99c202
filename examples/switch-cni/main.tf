variable "stage" {
  description = "Apply canary, all, park and delete in turn. To go back: restore if aws-node is parked, and then back."
  type        = string
  default     = "canary"

  validation {
    condition     = contains(["canary", "all", "park", "delete", "restore", "back"], var.stage)
    error_message = "The stage is canary, all, park, delete, restore or back."
  }
}

variable "cilium_version" {
  type = string
}

variable "enforce_policies" {
  description = "Set it once no old node is left, since Cilium drops what their pods send. Then restart its agents with a rollout."
  default     = false
}

resource "kubecycle_cni_migration" "this" {
  from = var.stage == "back" ? "kube-system/cilium" : "kube-system/aws-node"
  to   = var.stage == "back" ? "kube-system/aws-node" : "kube-system/cilium"
}

locals {
  affinity = { nodeAffinity = jsondecode(kubecycle_cni_migration.this.node_affinity["kube-system/cilium"]) }
  strategy = { type = "OnDelete", rollingUpdate = null }
}

resource "helm_release" "cilium" {
  name       = "cilium"
  namespace  = "kube-system"
  repository = "https://helm.cilium.io"
  chart      = "cilium"
  version    = var.cilium_version
  wait       = false # No node runs it yet.

  values = [yamlencode({
    affinity       = local.affinity
    updateStrategy = local.strategy
    envoy          = { affinity = local.affinity, updateStrategy = local.strategy }

    # Pods get VPC addresses, as under the VPC CNI, so those of both CNIs reach each other.
    eni         = { enabled = true }
    ipam        = { mode = "eni" }
    routingMode = "native"

    # SNAT and host ports, which the VPC CNI has by default and Cilium does not. Keep kube-proxy for the old nodes.
    enableIPv4Masquerade       = true
    egressMasqueradeInterfaces = "eth+ ens+ enp+"
    kubeProxyReplacement       = true

    policyEnforcementMode = var.enforce_policies ? "default" : "never"

    # The operator would otherwise keep deleting CoreDNS on the old nodes.
    operator = { unmanagedPodWatcher = { restart = false } }
  })]
}

resource "kubecycle_node_rollout" "this" {
  matching            = kubecycle_cni_migration.this.old_nodes
  method              = "auto_scaling"
  max_nodes_per_apply = var.stage == "canary" ? 1 : null
  wait_for_daemonsets = [kubecycle_cni_migration.this.to]
  ignore_safeguards   = kubecycle_cni_migration.this.ignore_safeguards

  depends_on = [helm_release.cilium]
}

resource "kubecycle_vpc_cni_removal" "this" {
  count = contains(["park", "delete", "restore"], var.stage) ? 1 : 0

  mode                  = var.stage
  replacement_daemonset = "kube-system/cilium"

  depends_on = [kubecycle_node_rollout.this]
}
