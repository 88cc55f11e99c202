//go:build cluster

package scenarios

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func TestBadArgumentsFailAtValidate(t *testing.T) {
	const (
		cni       = `kubecycle_cni_daemonset: name = "aws-node"; `
		migration = `kubecycle_node_runtime_migration: runtime = "containerd"; method = "auto_scaling"; `
		rollout   = `kubecycle_node_rollout: method = "external"; `
	)
	cases := map[string]string{
		cni + `container_runtime = "podman"`: `"podman" is not a known container runtime; use docker, containerd or cri-o`,
		cni + `update_strategy = "Recreate"`: `"Recreate" is not one of OnDelete, RollingUpdate`,
		cni + `namespace = "Kube-System"`:    `"Kube-System" is not a Kubernetes name`,
		cni + `max_surge = 1`:                "max_surge has no effect under OnDelete",
		cni + `update_strategy = "RollingUpdate"; max_surge = 1; max_unavailable = 1`:          "exactly one of max_surge and max_unavailable",
		cni + `images = { aws-node = "Not An Image" }`:                                         `"Not An Image" is not an image name`,
		cni + `container_runtime = "docker"; sockets = { docker = "/var/run/docker.sock" }`:    "is Docker's own API and does not serve CRI",
		cni + `container_runtime = "cri-o"; sockets = { crio = "/a.sock", cri-o = "/b.sock" }`: "Two keys name the same runtime",
		migration + `runtime_version = "2.x or later"`:                                         `"2.x or later" is not a version condition`,
		migration + `soak = "5"`:                                                            `"5" is not a duration`,
		migration + `drain = { timeout = "0s" }`:                                            "a timeout must be longer than zero",
		migration + `max_surge = "150%"`:                                                    `"150%" is not a count`,
		migration + `max_surge = 0; max_unavailable = "0%"`:                                 "no node could be renewed",
		migration + `max_nodes_per_apply = 0`:                                               "max_nodes_per_apply value must be at least 1",
		migration + `wait_for_daemonsets = ["aws-node"]`:                                    `"aws-node" does not name a DaemonSet`,
		migration + `node_selector = { role = "a,b notin (c)" }`:                            `"a,b notin (c)" is not a label value`,
		migration + `timeouts = { create = "soon" }`:                                        `"soon"`,
		rollout + `max_surge = 1`:                                                           "Only the methods auto_scaling and karpenter can launch a node",
		rollout + `os_image = "(Amazon"`:                                                    "missing closing )",
		rollout + `created_before = "2026-12-01"`:                                           `"2026-12-01" is not a time with a zone`,
		`kubecycle_node_runtime_migration: runtime = "containerd"; method = "restart_pods"`: "restart_pods changes nothing but DaemonSet pods",
	}
	const guard = `kubecycle_node_group_guard: cluster_name = "prod"; node_group = "blue"; `
	for drain, want := range map[string]string{
		`capacity_check = "soon"`:                                               `"soon" is not one of eventual, strict, off`,
		`rules = [{ namespace = "ci" }, { selector = "app in (a" }]`:            `Invalid drain.rules[1].selector`,
		`rules = [{ selector = " ", delete_local_volumes = true }]`:             "it is empty; leave it out to match everything",
		`rules = [{ namespace = "CI" }]`:                                        `Invalid drain.rules[0].namespace`,
		`rules = [{ action = "skip" }]`:                                         `"skip" is not one of evict, wait, last, leave`,
		`rules = [{ namespace = "dev", force_after = "10" }]`:                   `Invalid drain.rules[0].force_after`,
		`rules = [{ force_after = "10m" }]`:                                     "force_after would override every budget in the cluster",
		`rules = [{ namespace = "dev", force_after = "20m" }]`:                  "The drain gives up after 15m, before force_after is reached",
		`rules = [{ namespace = "dev", force_after = "1m", action = "leave" }]`: "force_after has nothing to force",
		`rules = [{ action = "last" }, { namespace = "ci" }]`:                   "It would never apply, since drain.rules[0] matches every pod",
		`rules = [null]`: "contains a null value",
	} {
		cases[rollout+"drain = { "+drain+" }"] = want
	}
	cases[guard+`drain = { rules = [{ namespace = "a" }, { namespace = "b" }, { force_after = "1m" }] }`] = "Invalid drain.rules[2] "
	cases[guard+`require_capacity = true; drain = { capacity_check = "off" }`] = `It contradicts drain.capacity_check = "off"`
	for arguments, want := range map[string]string{
		`label_selector = "tier in web"`:                                             `"tier in web" is not a label selector`,
		`order = ["a=b", ""]`:                                                        "Invalid order[1]",
		`topology_key = "zone a"`:                                                    `"zone a" is not a label key`,
		`max_parallel_groups = 0`:                                                    "max_parallel_groups value must be at least 1",
		`windows = [{ start = "22:00", duration = "6h" }]`:                           `"22:00" is not a cron line`,
		`windows = [{ start = "@daily", duration = "0s" }]`:                          "a window of no length is never open",
		`windows = [{ start = "@daily", duration = "1h", time_zone = "Berlin" }]`:    `"Berlin" is not a time zone`,
		`windows = [{ start = "@daily" }]`:                                           "It needs duration.",
		`health = { require = "good" }`:                                              `"good" is not one of no_worse, healthy, off`,
		`health = { ignore = ["Shop/Web"] }`:                                         `"Shop/Web" is neither namespace/name nor the name of a node`,
		`checks = { none = {} }`:                                                     `Invalid checks["none"]`,
		`checks = { two = { cloudwatch_alarm = "a", job = { image = "b" } } }`:       `Invalid checks["two"]`,
		`checks = { "a/b" = { cloudwatch_alarm = "a" } }`:                            "a check's name has up to 63 letters",
		`checks = { a = { cloudwatch_alarm = "arn:aws:sns:x" } }`:                    "is not the name or ARN of a CloudWatch alarm",
		`checks = { a = { prometheus = { query = "up == 0" } } }`:                    "Set exactly one of prometheus.service and prometheus.url",
		`checks = { a = { prometheus = { query = "up ==", url = "http://a" } } }`:    "it is not PromQL",
		`checks = { a = { prometheus = { query = "up", service = "prometheus" } } }`: "write namespace/name:port",
		`checks = { a = { prometheus = { query = "up", url = "a:9090" } } }`:         "prometheus.url: it is not an address",
		`checks = { a = { job = { image = "b", command = ["curl -f web"] } } }`:      "No shell splits the command",
		`checks = { a = { job = { image = "b", timeout = "1h" } } }`:                 "Raise gate_timeout",
		`checks = { a = { pod_network = { image = "Busy Box" } } }`:                  `"Busy Box" is not an image name`,
		`checks = { for i in range(21) : i => { cloudwatch_alarm = "a" } }`:          "must contain at most 20 elements",
	} {
		cases[rollout+arguments] = want
	}
	const inPlace, command = `kubecycle_node_rollout: method = "in_place"; `, `in_place = { image = "a", command = ["/b"] }`
	cases[inPlace+`matching = "old"`] = "in_place needs the argument in_place"
	cases[rollout+command] = `Only method = "in_place" runs it`
	cases[rollout+`matching = "a in b"`] = `"a in b" is not a label selector`
	cases[inPlace+command+`; image_drift = true`] = "No command changes what an instance was launched from"
	cases[inPlace+`in_place = { image = "a", command = ["/b"], environment = { "A-B" = "" } }`] = `"A-B" is not the name of an environment variable`
	cases[inPlace+`in_place = { image = "a", command = ["/b", format("%60000s", "x"), format("%60000s", "x")] }`] = "bytes once quoted, and the limit is 102400"
	cases[`kubecycle_node_rollout: method = "karpenter"; image_drift = true`] = "Karpenter's nodes are in no Auto Scaling group"
	cases[guard+`checks = { a = { job = { image = "b", timeout = "1h" } } }`] = "Raise drain.timeout."
	cases[`kubecycle_node_rollout: method = "annotate"; checks = { a = { cloudwatch_alarm = "a" } }`] = "it would never run checks"
	const cluster = `kubecycle_eks_teardown_guard: cluster_name = "prod"; `
	cases[cluster+`steps = ["karpenter"]; delete_volumes = true`] = "It belongs to the step nodes"
	cases[cluster+`steps = ["nodes"]; delete_shared_load_balancers = ["web"]`] = "It belongs to the step load_balancers"
	cases[cluster+`delete_shared_load_balancers = ["shop/web"]`] = `"shop/web" is not the name or ARN of a load balancer`
	var configuration strings.Builder
	for arguments := range cases {
		kind, body, _ := strings.Cut(arguments, ": ")
		fmt.Fprintf(&configuration, "resource %q \"r%d\" {\n%s\n}\n", kind, configuration.Len(), strings.ReplaceAll(body, "; ", "\n"))
	}
	output := labtest.New(t).Terraform(configuration.String()).Fails("validate")
	for _, want := range cases {
		require.Contains(t, output, want)
	}
	require.Equal(t, len(cases), strings.Count(output, "Error: "))
}
