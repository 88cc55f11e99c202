variable "vpc_id" {
  type = string
}

provider "kubecycle" {
  eks = { cluster_name = "prod" }
  aws = { max_retries = 0 }
}

resource "kubecycle_cni_daemonset" "this" {
  name              = "aws-node"
  container_runtime = "docker"
  sockets           = { containerd = "/run/k3s/containerd/containerd.sock" }
  images            = { aws-node = "example.com/cni:v1.11.5" }
  env               = { aws-node = { WARM_IP_TARGET = "5" } }
}

resource "kubecycle_node_runtime_migration" "this" {
  runtime             = "containerd"
  runtime_version     = ">= 2.0"
  method              = "auto_scaling"
  wait_for_daemonsets = [kubecycle_cni_daemonset.this.ref]
  auto_scaling_groups = { nodes = "1" }
  paused              = true
  drain               = { timeout = "30m" }
  timeouts            = { update = "2h" }
}

resource "kubecycle_node_rollout" "this" {
  daemonsets = [kubecycle_cni_daemonset.this.ref]
  method     = "restart_pods"
  paused     = true
}

resource "kubecycle_node_hook" "this" {
  name          = "tune"
  image         = "busybox"
  command       = ["true"]
  node_selector = { tuned = "yes" }
}

resource "kubecycle_eks_teardown_guard" "this" {
  cluster_name = "prod"
}

resource "kubecycle_node_group_guard" "this" {
  cluster_name       = "prod"
  auto_scaling_group = "nodes"
}

resource "kubecycle_network_sweep" "this" {
  cluster_name = "prod"
  vpc_id       = var.vpc_id
}

resource "kubecycle_vpc_cni_removal" "this" {
  mode = "restore"
}
