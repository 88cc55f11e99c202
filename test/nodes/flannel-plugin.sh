#!/bin/bash
# Stands in for flannel's own CNI plugin, which only gives the node's lease to the plugins bridge and host-local.
set -euo pipefail
if [ "$CNI_COMMAND" = VERSION ]; then exec /opt/cni/bin/bridge; fi
set -a
. /run/flannel/subnet.env
jq '. + .delegate + {
	type: "bridge", mtu: (env.FLANNEL_MTU | tonumber),
	ipam: {type: "host-local", subnet: (env.FLANNEL_SUBNET | sub("1/24$"; "0/24")), routes: [{dst: env.FLANNEL_NETWORK}]}
}' | /opt/cni/bin/bridge
