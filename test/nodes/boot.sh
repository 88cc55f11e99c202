#!/bin/bash
# Boots one node, with systemd as its init, in namespaces of its own. What it writes lands
# in DIR, so the same DIR again is a reboot. It runs only under isolate.sh.
# usage: boot.sh DIR NAME INDEX TOOLS PROGRAMS
set -euo pipefail
dir=$1 name=$2 index=$3 tools=$4 programs=$5
ip() { chroot "$tools/node-root" /bin/ip "$@"; }

if [ $$ != 1 ]; then
	for group in ${NODE_CGROUPS:?run this under isolate.sh}; do
		mkdir "$group/$name-$$"
		echo $$ >"$group/$name-$$/cgroup.procs"
	done
	ip link delete "node$index" 2>/dev/null || true # the last boot's
	ip route replace "10.78.$index.0/24" via "10.77.0.$index"
	exec 3</proc/self/ns/net
	exec unshare --net --mount --uts --ipc --cgroup --pid --fork --kill-child "$0" "$@"
fi

nsenter --net=/proc/self/fd/3 chroot "$tools/node-root" /bin/ip link add "node$index" up master br0 \
	type veth peer name eth0 address "$(printf '02:00:0a:4d:00:%02x' "$index")" netns $$
exec 3<&-
ip address add "10.77.0.$index/24" dev eth0
ip link set eth0 up
ip link set lo up
ip route add 10.78.0.0/16 via 10.77.0.1 # other nodes' pods
ip route add 10.96.0.0/16 via 10.77.0.1 # Services, until kube-proxy rewrites them
echo 1 >/proc/sys/net/ipv4/ip_forward

mkdir -p "$dir"/{root,upper,work,lib}
cd "$dir"
mount -t overlay overlay -o "lowerdir=$(dirname "$0")/root:$tools/node-root,upperdir=upper,workdir=work" root
cd root
mount --bind ../lib var/lib # the runtimes' overlays cannot sit on an overlay
mount -t tmpfs -o mode=755 tmpfs run
mkdir -p opt/kubernetes old
mount --bind -o ro "$programs" opt/kubernetes
echo "$name" >etc/hostname
printf '%032x\n' "$index" >etc/machine-id

# The node, and so its privileged pods, get none of the machine's disks or consoles.
mount -t tmpfs -o mode=755 tmpfs dev
cp -a /dev/{null,zero,full,random,urandom,tty} dev/
cp -a /dev/null dev/kmsg
cp -a /dev/null dev/console

# The kubelet and systemd tune the kernel, which is the machine's. They find it tuned already.
mount -t proc proc proc
mount --bind proc/sys/net proc/sys/net
mount --rbind proc/sys proc/sys
mount -o remount,bind,ro proc/sys
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1; do
	echo "${setting#*=}" >"../${setting//[\/=]/-}"
	mount --bind "../${setting//[\/=]/-}" "proc/sys/${setting%=*}"
done
# Each boot has an ID of its own.
cat /proc/sys/kernel/random/uuid >../boot-id
mount --bind ../boot-id proc/sys/kernel/random/boot_id

mount -t sysfs -o ro sysfs sys
if [ -f /sys/fs/cgroup/cgroup.controllers ]; then
	mount -t cgroup2 cgroup2 sys/fs/cgroup
else
	mount -t tmpfs -o mode=755 tmpfs sys/fs/cgroup
	while IFS=: read -r _ controllers _; do
		hierarchy=${controllers#name=}
		mkdir "sys/fs/cgroup/${hierarchy:-unified}"
		case $controllers in
		"") mount -t cgroup2 cgroup2 sys/fs/cgroup/unified ;;
		name=*) mount -t cgroup -o "none,$controllers" cgroup "sys/fs/cgroup/$hierarchy" ;;
		*) mount -t cgroup -o "$controllers" cgroup "sys/fs/cgroup/$hierarchy" ;;
		esac
	done </proc/self/cgroup
fi

export PATH=/usr/sbin:/usr/bin:/sbin:/bin
pivot_root . old
cd /
hash -r
umount -l /old
mount --make-rshared /
exec env -i container=kubecycle /lib/systemd/systemd --unit=multi-user.target
