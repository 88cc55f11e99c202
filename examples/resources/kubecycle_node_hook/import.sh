# The hook's namespace and its own name. triggers cannot be read back; with the same ones, the hook runs nowhere again.
terraform import kubecycle_node_hook.gluster kube-system/gluster
