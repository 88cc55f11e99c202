#!/bin/sh
# Clears what the AWS VPC CNI leaves on a node. It runs with the host's own iptables, ip and nft.
set -eu
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

if grep -qsx aws-k8s-agent /proc/[0-9]*/comm; then
	echo "The VPC CNI still runs on this node. Remove aws-node first." >&2
	exit 1
fi

# One transaction a table, which leaves kube-proxy's rules alone. A host may have rules in both back ends.
for iptables in iptables iptables-legacy iptables-nft; do
	command -v "$iptables-save" >/dev/null || continue
	all=$("$iptables-save")
	for table in nat mangle; do
		rules=$(printf '%s\n' "$all" | sed -n "/^\*$table\$/,/^COMMIT/p")
		changes=$(
			printf '%s\n' "$rules" | sed -nE '/^-A AWS-(SNAT|CONNMARK)-CHAIN-/d; /--comment "AWS, |-j AWS-(SNAT|CONNMARK)-CHAIN-/s/^-A/-D/p'
			for action in F X; do
				printf '%s\n' "$rules" | sed -nE "s/^:(AWS-(SNAT|CONNMARK)-CHAIN-[0-9]+) .*/-$action \1/p"
			done
		)
		[ -z "$changes" ] || printf '*%s\n%s\nCOMMIT\n' "$table" "$changes" | "$iptables-restore" --noflush
	done
done
if command -v nft >/dev/null; then
	for family in $(nft list tables | sed -n 's/^table \(.*\) aws-cni$/\1/p'); do
		nft delete table "$family" aws-cni
	done
fi

# The rules at priorities 1 to 20 stay until a reboot: Cilium uses those numbers too, and one can be the host's own local rule.
for priority in 512 1024 1535 1536; do
	for version in -4 -6; do
		while ip "$version" rule delete priority "$priority" 2>/dev/null; do :; done
	done
done

rm -f /etc/cni/net.d/10-aws.conflist /etc/cni/net.d/10-aws.conflist.cilium_bak /opt/cni/bin/aws-cni /opt/cni/bin/egress-cni
rm -rf /run/aws-node /run/cni/v4pd /run/cni/v6pd /var/log/aws-routed-eni
