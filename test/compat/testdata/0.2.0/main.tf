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
  label_selector      = "!gpu"
  order               = ["lab/group"]
  topology_key        = "kubernetes.io/os"
  max_parallel_groups = 2
  windows             = [{ start = "* * * * *", duration = "1h", time_zone = "Europe/Berlin" }]
  ignore_safeguards   = ["termination_hooks"]
  health              = { require = "healthy", ignore = ["monitoring/agent"] }
  timeouts            = { update = "2h" }

  checks = {
    errors  = { cloudwatch_alarm = "errors" }
    smoke   = { job = { image = "example.com/smoke:1", command = ["/smoke"], timeout = "1m" } }
    network = { pod_network = { image = "busybox" } }
  }

  drain = {
    timeout                  = "30m"
    start_replacements_first = true
    capacity_check           = "strict"
    rules                    = [{ namespace = "ci", selector = "app in (a, b)", action = "wait", force_after = "30s", delete_local_volumes = true }]
  }
}

resource "kubecycle_node_rollout" "this" {
  kubelet_version = ">= 1.99"
  triggers        = { chart = "1" }
  method          = "in_place"
  in_place        = { image = "busybox", command = ["true"], environment = { A = "b" }, reboot = true, set_labels = { a = "b" } }
  paused          = true
}

resource "kubecycle_node_hook" "this" {
  name          = "tune"
  image         = "busybox"
  command       = ["true"]
  node_selector = { tuned = "yes" }
}

resource "kubecycle_eks_teardown_guard" "this" {
  cluster_name                 = "prod"
  extra_cluster_names          = ["old"]
  delete_volumes               = true
  delete_shared_load_balancers = ["web"]
}

resource "kubecycle_node_group_guard" "this" {
  cluster_name       = "prod"
  auto_scaling_group = "nodes"
  max_unavailable    = 2
  soak               = "1s"
  health             = { require = "healthy" }
}

resource "kubecycle_network_sweep" "this" {
  cluster_name        = "prod"
  vpc_id              = var.vpc_id
  extra_cluster_names = ["old"]
}

resource "kubecycle_vpc_cni_removal" "this" {
  mode = "restore"
}

resource "kubecycle_cni_migration" "this" {
  from = kubecycle_cni_daemonset.this.ref
  to   = "kube-system/cilium"

  depends_on = [kubecycle_vpc_cni_removal.this]
}
