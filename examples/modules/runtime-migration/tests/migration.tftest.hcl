# Needs a cluster with Docker nodes whose group launches containerd, such as that of `make cluster`.

run "prepare" {
  variables {
    paused = true
  }

  assert {
    condition     = output.sockets["kube-system/aws-node"] == "/run/containerd/containerd.sock"
    error_message = "The CNI does not mount containerd's socket."
  }

  assert {
    condition     = length(output.pending_nodes) > 0
    error_message = "A paused migration should leave the Docker nodes pending."
  }
}

run "migrate" {
  assert {
    condition     = length(output.pending_nodes) == 0
    error_message = "Nodes are left on Docker."
  }
}
