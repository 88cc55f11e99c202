package forecast

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// runner is where Terraform runs, which for Atlantis or an agent may be a pod of the very cluster.
type runner struct {
	hostname  string
	addresses []net.Addr
}

// thisProcess leaves out what the system does not tell, and then matches no pod.
func thisProcess() (r runner) {
	r.hostname, _ = os.Hostname()
	r.addresses, _ = net.InterfaceAddrs()
	return r
}

// is wants both the name and the address, since either alone may belong to a pod of another cluster.
func (r runner) is(pod *corev1.Pod) bool {
	hostname := strings.TrimRight(fmt.Sprintf("%.*s", validation.DNS1123LabelMaxLength, cmp.Or(pod.Spec.Hostname, pod.Name)), "-.")
	sameName := strings.EqualFold(r.hostname, hostname) || strings.HasPrefix(r.hostname, hostname+".")
	return sameName && slices.ContainsFunc(r.addresses, func(address net.Addr) bool {
		own, isIP := address.(*net.IPNet)
		return isIP && own.IP.Equal(net.ParseIP(pod.Status.PodIP))
	})
}

func (in *inspection) noteRunner(pod *corev1.Pod, rule drain.Rule) {
	if in.RunnerNode = pod.Spec.NodeName; rule.Action == drain.Evict || rule.Action == drain.Leave {
		in.Notices = append(in.Notices, podProblem("runner_may_end", pod,
			"runs Terraform, so its node goes last, and this run may be killed with it", "If it does, apply again to finish."))
		return
	}
	in.RunnerRefusal = wait.Problems{podProblem("runner_on_node", pod,
		"runs Terraform, and draining its node would kill this run",
		"To finish, move that pod to another node, or run from outside the cluster, and apply again. "+
			`A rule for it in drain.rules with action = "evict" or "leave" lets the run go on, at the risk of being killed.`)}
}
