//go:build nodes

package nodes

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
)

// othersNetwork is what kube-proxy and the next CNI have on a node. Its first argument is the iptables to use.
const othersNetwork = `
$1 -t nat -N KUBE-OTHER
$1 -t nat -A POSTROUTING -m comment --comment "kubernetes postrouting rules" -j KUBE-OTHER
$1 -t mangle -A PREROUTING -m comment --comment "not AWS, but mine" -j RETURN
nft add table ip other
ip rule add priority 20 to 10.0.9.9 lookup main
mkdir -p /etc/cni/net.d /opt/cni/bin /run/cni
touch /etc/cni/net.d/calico-kubeconfig /opt/cni/bin/loopback
`

// vpcCNINetwork has the names, comments and priorities of what the VPC CNI leaves.
const vpcCNINetwork = `
for chain in AWS-SNAT-CHAIN-0 AWS-SNAT-CHAIN-1 AWS-CONNMARK-CHAIN-0; do $1 -t nat -N $chain; done
$1 -t nat -A POSTROUTING -m comment --comment "AWS SNAT CHAIN" -j AWS-SNAT-CHAIN-0
$1 -t nat -A AWS-SNAT-CHAIN-0 ! -d 10.0.0.0/8 -m comment --comment "AWS SNAT CHAIN" -j AWS-SNAT-CHAIN-1
$1 -t nat -A AWS-SNAT-CHAIN-1 ! -o vlan+ -m comment --comment "AWS, SNAT" -m addrtype ! --dst-type LOCAL -j SNAT --to-source 10.0.1.5
$1 -t nat -A PREROUTING -i eni+ -m comment --comment "AWS, outbound connections" -j AWS-CONNMARK-CHAIN-0
$1 -t nat -A AWS-CONNMARK-CHAIN-0 -m comment --comment "AWS, CONNMARK" -j CONNMARK --set-xmark 0x80/0x80
$1 -t nat -A PREROUTING -m comment --comment "AWS, CONNMARK" -j CONNMARK --restore-mark --mask 0x80
$1 -t mangle -A PREROUTING -i eni+ -m comment --comment "AWS, primary ENI" -j CONNMARK --restore-mark --mask 0x80
nft add table ip aws-cni
ip rule add priority 512 to 10.0.1.20 lookup main
ip rule add priority 512 to 10.0.1.21 lookup main
ip rule add priority 1024 fwmark 0x80/0x80 lookup main
ip rule add priority 1536 from 10.0.1.21 lookup 2
mkdir -p /run/aws-node /run/cni/v4pd /var/log/aws-routed-eni
touch /etc/cni/net.d/10-aws.conflist /opt/cni/bin/aws-cni /opt/cni/bin/egress-cni /run/aws-node/ipam.json /var/log/aws-routed-eni/ipamd.log
`

// showNetwork leaves out the chains that a kubelet adds when it likes.
const showNetwork = `
for table in nat mangle; do $1 -t $table -S | grep -vE 'KUBE-(MARK|POSTROUTING|KUBELET|IPTABLES)'; done
nft list tables | grep -E 'other|aws'
ip rule
find /etc/cni /opt/cni /run/cni /run/aws-node /var/log/aws-routed-eni 2>/dev/null | sort
`

func TestTheExampleClearsTheVPCCNIAndNothingElse(t *testing.T) {
	t.Parallel()
	c := newCluster(t, withDockershim)
	legacy, nft := c.addNode("legacy", cri.Docker), c.addNode("nft", cri.Containerd)
	c.registered(legacy, nft)
	network := func(m *machine, script string) string { return m.run("sh", "-euc", script, "sh", "iptables-"+m.name) }
	clean := map[*machine]string{}
	for _, m := range []*machine{legacy, nft} {
		network(m, othersNetwork)
		clean[m] = network(m, showNetwork)
		network(m, vpcCNINetwork)
	}

	tf := c.Terraform("")
	require.NoError(t, os.CopyFS(filepath.Join(tf.Dir, "example"), os.DirFS(filepath.Join(lab.Root(), "examples", "clear-vpc-cni"))))
	require.NoError(t, os.WriteFile(filepath.Join(tf.Dir, "example", "lab_override.tf"),
		fmt.Appendf(nil, "%sresource \"kubecycle_node_hook\" \"clear_vpc_cni\" { pause_image = %q }\n", lab.Requirements, box), 0o600))
	tf.Configure(fmt.Sprintf("module \"example\" {\n source = \"./example\"\n image = %q\n}\n", box))
	tf.Run("init")

	legacy.run("cp", "/usr/bin/sleep", "/usr/bin/aws-k8s-agent")
	legacy.run("systemd-run", "--unit=ipamd", "--service-type=exec", "aws-k8s-agent", "infinity")
	inUse := network(legacy, showNetwork)
	require.Contains(t, tf.Fails("apply", "-auto-approve"), "The VPC CNI still runs on this node")
	require.Equal(t, inUse, network(legacy, showNetwork))
	require.NotEqual(t, clean[legacy], inUse)

	legacy.run("systemctl", "stop", "ipamd")
	for _, arguments := range [][]string{nil, {"-replace=module.example.kubecycle_node_hook.clear_vpc_cni"}} { // then on clean nodes
		tf.Apply(arguments...)
		for m, want := range clean {
			require.Equal(t, want, network(m, showNetwork), m.name)
		}
	}
	tf.EmptyPlan()
}
