resource "kubecycle_node_rollout" "this" {
  method                = "auto_scaling"
  launch_template_drift = true
  label_selector        = "tier in (web, api), !gpu"

  health = { require = "no_worse", ignore = ["monitoring/flaky-agent"] }
  soak   = "5m"
  checks = {
    errors  = { cloudwatch_alarm = "checkout-5xx" }
    latency = { prometheus = { service = "monitoring/prometheus:9090", query = "job:latency:p99 > 0.5" } }
    smoke   = { job = { image = "example.com/smoke:1", command = ["/smoke"] } }
    network = { pod_network = { image = "busybox" } }
  }

  order               = ["canary=true", "tier=api"]
  topology_key        = "topology.kubernetes.io/zone"
  max_parallel_groups = 3
  windows             = [{ start = "0 22 * * MON-THU", duration = "6h", time_zone = "Europe/Berlin" }]
}
