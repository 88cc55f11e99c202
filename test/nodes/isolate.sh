#!/bin/bash
# Runs a program in network, PID and mount namespaces of its own, with no route out and a
# private temporary folder. When it ends, so does everything that it started.
# usage: isolate.sh PROGRAM [ARGUMENT...]
set -euo pipefail

if [ $$ = 1 ] && [ -n "${NODE_CGROUPS:-}" ]; then
	ip() { chroot "$(dirname "$0")/../../.tools/node-root" /bin/ip "$@"; }
	ip link set lo up
	ip link add br0 address 02:00:0a:4d:00:01 type bridge
	ip address add 10.77.0.1/24 dev br0
	ip link set br0 up
	echo 1 >/proc/sys/net/ipv4/ip_forward
	mount -t tmpfs tmpfs "$TMPDIR"
	"$@" # not exec: this shell reaps the orphans
	exit
fi

[ "$(id -u)" = 0 ] || { echo "Real nodes need root." >&2; exit 1; }
groups=()
TMPDIR=$(mktemp -d)
clean_up() {
	set +e
	if [ -n "${child:-}" ]; then kill -KILL "$child" 2>/dev/null; fi
	for group in "${groups[@]}"; do
		for _ in {1..100}; do # its processes take a moment to die
			find "$group" -depth -type d -delete 2>/dev/null && break
			sleep 0.1
		done
	done
	rmdir "$TMPDIR"
}
trap clean_up EXIT

if [ -f /sys/fs/cgroup/cgroup.controllers ]; then
	# Under cgroup v2 only the root may both hold processes and hand controllers down.
	groups=("/sys/fs/cgroup/kubecycle-nodes-$$")
	mkdir "${groups[0]}"
	for parent in /sys/fs/cgroup "${groups[0]}"; do
		echo "+cpu +cpuset +memory +pids" >"$parent/cgroup.subtree_control"
	done
else
	# Below the caller's own groups, so that its limits still apply.
	while IFS=: read -r _ controllers path; do
		hierarchy=${controllers#name=}
		parent=/sys/fs/cgroup/${hierarchy:-unified}${path%/}
		[ -d "$parent" ] || continue
		group=$parent/kubecycle-nodes-$$
		mkdir "$group"
		groups+=("$group")
		if [ "$controllers" = cpuset ]; then
			cat "$parent/cpuset.cpus" >"$group/cpuset.cpus"
			cat "$parent/cpuset.mems" >"$group/cpuset.mems"
			echo 1 >"$group/cgroup.clone_children"
		fi
	done </proc/self/cgroup
fi

TMPDIR=$TMPDIR NODE_CGROUPS=${groups[*]} setpriv --pdeathsig KILL \
	unshare --net --pid --mount-proc --fork --kill-child "$0" "$@" &
child=$!
status=0
wait "$child" || status=$?
child=
exit "$status"
