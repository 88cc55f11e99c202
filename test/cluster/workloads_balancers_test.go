//go:build slow

package cluster_test

import (
	"bytes"
	"fmt"
	"net/http"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbv2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

const localService = `---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: shop}
spec: {type: LoadBalancer, externalTrafficPolicy: Local, selector: {app: web}, ports: [{port: 80}]}
`

func (c *workloadCluster) slowBalancer(o labtest.Roll) labtest.Roll {
	c.Install(localService)
	patch := []byte(`{"status":{"loadBalancer":{"ingress":[{"hostname":"web.example.com"}]}}}`)
	_, err := c.Kube.CoreV1().Services("shop").Patch(c.T.Context(), "web", types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	c.Must(err)
	c.Nodes.SetPodTimes(time.Second/2, time.Second/10)
	o.LoadBalancerDelay = new(time.Second)
	return o
}

func TestALocalLoadBalancerIsNeverDark(t *testing.T) {
	for name, test := range map[string]struct {
		replicas, minAvailable int
		startFirst             bool
	}{
		"two replicas on one node, with a budget": {2, 1, false},
		"two replicas on one node, with none":     {2, 0, false},
		"one replica that starts first":           {1, 1, true},
	} {
		t.Run(name, func(t *testing.T) {
			c := withoutAWS(t, "a", "b")
			c.installOn("a", lab.Workload("web", test.replicas, test.minAvailable))
			c.newAgent()
			o, watcher := c.slowBalancer(restarting("a")), c.WatchDowntime()
			o.Drain.StartReplacementsFirst = &test.startFirst
			var excludedAtEviction []bool
			c.Gateway.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if strings.HasSuffix(r.URL.Path, "/eviction") {
					excludedAtEviction = append(excludedAtEviction, metav1.HasLabel(c.Node("a").ObjectMeta, corev1.LabelNodeExcludeBalancers))
				}
				next.ServeHTTP(w, r)
			})
			require.NoError(t, c.ApplyRoll(o))
			require.Zero(t, watcher.Report().Dark["shop/web"])
			require.True(t, excludedAtEviction[len(excludedAtEviction)-1], "the last pod goes only once the load balancer has let go")
		})
	}
}

func TestTwoNodesInFlightDoNotCountOnEachOther(t *testing.T) {
	c := withoutAWS(t, "a", "b", "c", "d")
	c.installOn("b", lab.Workload("web", 1, 0))
	c.installOn("c", lab.Workload("web", 2, 0))
	c.newAgent()
	o, watcher := c.slowBalancer(restarting()), c.WatchDowntime()
	o.MaxUnavailable, o.MaxNodes = new(intstr.FromInt32(2)), 3 // a is the canary, and then b and c go together
	require.NoError(t, c.ApplyRoll(o))
	require.Zero(t, watcher.Report().Dark["shop/web"])
}

func TestTheOnlyReplicaMovesBeforeItsNodeLeavesTheLoadBalancer(t *testing.T) {
	c := withoutAWS(t, "a", "b")
	c.installOn("a", lab.Workload("web", 1, 0))
	c.newAgent()
	o := c.slowBalancer(restarting("a"))
	o.Drain.StartReplacementsFirst = new(false)
	require.ErrorContains(t, c.PlanRoll(o).Findings.Of(rollout.Downtime), "The load balancer of Service shop/web will have no healthy target until")
	var atEviction *corev1.Node
	c.BeforeEviction(func() { atEviction = c.Node("a") })
	require.NoError(t, c.ApplyRoll(o))
	require.NotContains(t, atEviction.Labels, corev1.LabelNodeExcludeBalancers, "the gap would last the whole delay")
}

func TestTheLastHealthyTargetStaysUntilAnotherIsHealthy(t *testing.T) {
	c, ctx := inGroup(t, 1), t.Context()
	c.Install(lab.Workload("web", 2, 1), localService)
	c.Settled(1)
	old := c.AllNodes()[0]
	vpc, err := c.AWS.Inside.EC2.CreateVpc(ctx, &ec2.CreateVpcInput{CidrBlock: new("10.0.0.0/16")})
	c.Must(err)
	_, err = c.AWS.Inside.ELBv2.CreateTargetGroup(ctx, &elbv2.CreateTargetGroupInput{
		Name: new("web"), VpcId: vpc.Vpc.VpcId, Protocol: "TCP", Port: new(int32(80)), TargetType: "instance",
		Tags: []elbv2types.Tag{{Key: new("kubernetes.io/service-name"), Value: new("shop/web")}},
	})
	c.Must(err)
	// As the load balancer's controller would, this keeps every node registered that is not excluded.
	var newNodesAre atomic.Value
	newNodesAre.Store("initial")
	c.AWS.Intercept(func(call *awsproxy.Call, next awsproxy.Handler) awsproxy.Reply {
		if call.Action != "DescribeTargetHealth" {
			return next(call)
		}
		var targets bytes.Buffer
		for _, node := range c.AllNodes() {
			state := newNodesAre.Load()
			if node.Name == old.Name {
				state = "healthy"
			}
			if !metav1.HasLabel(node.ObjectMeta, corev1.LabelNodeExcludeBalancers) {
				fmt.Fprintf(&targets, "<member><Target><Id>%s</Id></Target><TargetHealth><State>%s</State></TargetHealth></member>",
					path.Base(node.Spec.ProviderID), state)
			}
		}
		return call.Result("<TargetHealthDescriptions>" + targets.String() + "</TargetHealthDescriptions>")
	})

	o, watcher := replacing(), c.WatchDowntime()
	o.Drain.Timeout = 3 * labtest.Brief
	require.ErrorContains(t, c.ApplyRoll(o), "Node "+old.Name+" is the only healthy target of")
	require.NotEmpty(t, c.PodOn(old.Name, "app=web"))

	newNodesAre.Store("healthy")
	require.NoError(t, c.ApplyRoll(replacing()))
	require.Zero(t, watcher.Report().Dark["shop/web"])
}
