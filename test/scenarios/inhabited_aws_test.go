//go:build aws

package scenarios

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// inhabited is a cluster that the real AWS provider made, with every controller at work, beside a neighbour.
type inhabited struct {
	*labtest.Cluster
	tf *labtest.Terraform
	// retained is the one volume that is to stay, and staying is all that the account is to hold in the end.
	retained string
	staying  map[string]string
}

func newInhabited(t *testing.T, variables ...string) inhabited {
	c := labtest.NewWithAWS(t)
	shared := c.Network("shared")
	c.AddNeighbour(&lab.Network{AWS: c.AWS, Cluster: "prod", VPC: shared.VPC, Subnet: shared.Subnet})
	p := inhabited{Cluster: c, staying: c.Holdings()}

	dir := t.TempDir()
	configuration, err := os.ReadFile(filepath.Join("testdata", "inhabited_cluster.tf"))
	c.Must(err)
	c.Must(os.WriteFile(filepath.Join(dir, "main.tf"), configuration, 0o600))
	p.tf = c.TerraformIn(dir, awsProviderMirror())
	for _, variable := range append(variables, "vpc="+shared.VPC, "image="+lab.Docker.ID) {
		p.tf.Env = append(p.tf.Env, "TF_VAR_"+variable)
	}
	p.tf.Apply()
	p.tf.Env = append(p.tf.Env, "KUBECYCLE_ALLOW_TEARDOWN=prod")

	network := &lab.Network{AWS: c.AWS, Cluster: "prod", VPC: shared.VPC, NodeRole: "nodes", Detailed: true}
	for _, node := range c.AWS.Instances.Running() {
		if node.Group == "nodes" {
			network.Subnet, network.NodeSecurityGroup = node.Subnet, node.SecurityGroups[0]
		}
	}
	p.retained = c.Inhabit(network, p.tf.Run("output", "-raw", "pod_group"))
	p.staying[p.retained] = "500 GiB"
	return p
}

// requireGone checks the output of a destroy that succeeded, and then the account.
func (p inhabited) requireGone(output string) {
	p.T.Helper()
	requirePhrases(p.T, output, "EBS volume "+p.retained+" (500 GiB) of claim shop/data-orders-0", "aws_subnet.this: Destruction complete")
	p.RequireHoldings(p.staying)
}

func TestOneDestroyLeavesOnlyWhatThePlanNamed(t *testing.T) {
	p := newInhabited(t)
	output := p.tf.Run("destroy", "-auto-approve")
	plan, applied, _ := strings.Cut(output, "Destroying...")
	require.Regexp(t, `delete EBS volume vol-\w+ \(20 GiB\) of claim shop/data-cache-0`, output)
	require.Contains(t, output, "its PersistentVolume has the policy Retain")
	require.Contains(t, output, "of cluster prod-2: ")
	require.Contains(t, plan, "9 to destroy")
	require.NotContains(t, applied, "No controller removed")
	p.requireGone(output)
}

func TestOneDestroyFailsWithoutTheGuardAndTheSweep(t *testing.T) {
	p := newInhabited(t, "guarded=false")
	output := p.tf.Fails("destroy", "-auto-approve")
	require.Regexp(t, `deleting Security Group \(sg-\w+\).*DependencyViolation`, output)
	require.Regexp(t, `deleting EC2 Subnet \(subnet-\w+\).*DependencyViolation`, output)
}

func TestEachControllerDeadWithTheRealAWSProvider(t *testing.T) {
	for _, controller := range []lab.Controller{lab.BalancerController, lab.Karpenter, lab.CSIController, lab.ResourceController, lab.VPCCNI} {
		t.Run(string(controller), func(t *testing.T) {
			p := newInhabited(t, "controller_timeout=5s")
			p.StopController(controller)
			p.requireGone(p.tf.Run("destroy", "-auto-approve"))
		})
	}
}

// killer lets through the provider's writes up to the first that it has not made in an earlier run. That one
// takes effect, and neither it nor any later one is answered, as when the process dies with it on the wire.
type killer struct {
	t    *testing.T
	mu   sync.Mutex
	seen map[string]bool
	due  bool
}

func (k *killer) pass(write string, request *http.Request, forward func()) {
	k.mu.Lock()
	late := k.due
	first := !late && !k.seen[write]
	if first {
		k.seen[write], k.due = true, true
		k.t.Logf("killed at %.120q", write)
		forward()
	}
	k.mu.Unlock()
	if late || first {
		<-request.Context().Done()
	} else {
		forward()
	}
}

func (k *killer) isDue() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.due
}

func (k *killer) rearm() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.due = false
}

func TestKilledAtEachWriteWithTheRealAWSProvider(t *testing.T) {
	// With these two dead, the provider has work of its own in AWS too.
	for name, dead := range map[string][]lab.Controller{"alive": nil, "dead": {lab.BalancerController, lab.CSIController}} {
		t.Run(name, func(t *testing.T) {
			p := newInhabited(t, "controller_timeout=5s")
			for _, controller := range dead {
				p.StopController(controller)
			}
			k := &killer{t: t, seen: map[string]bool{}}
			p.Gateway.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if !labtest.IsWork(lab.RequestOf(r)) {
					next.ServeHTTP(w, r)
					return
				}
				write := r.Method + " " + r.URL.Path
				if strings.Contains(r.URL.Path, "/configmaps") { // each step starts and finishes with a write to the same record
					write += " " + peekBody(r)
				}
				k.pass(write, r, func() { next.ServeHTTP(w, r) })
			})
			p.AWS.Intercept(func(call *awsproxy.Call, next awsproxy.Handler) (reply awsproxy.Reply) {
				if !call.IsWrite() || !call.IsByProvider() {
					return next(call)
				}
				reply = call.Fail(http.StatusServiceUnavailable, "Unavailable", "the caller is gone")
				k.pass(call.Action+" "+call.Request.URL.Path+call.Form.Encode(), call.Request, func() { reply = next(call) })
				return reply
			})
			var outputs string
			for kills := 0; ; kills++ {
				require.Less(t, kills, 100)
				destroy := p.tf.Background("destroy", "-auto-approve")
				for destroy.Err() == nil && !k.isDue() {
					time.Sleep(20 * time.Millisecond)
				}
				if !k.isDue() {
					code, output := destroy.Wait()
					require.Zero(t, code, output)
					t.Logf("killed %d times", kills)
					require.Greater(t, kills, 20)
					p.requireGone(labtest.Flatten(outputs + output))
					return
				}
				destroy.Kill()
				outputs += destroy.Output()
				p.ExpireLease()
				k.rearm()
			}
		})
	}
}

func peekBody(r *http.Request) string {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return string(body)
}
