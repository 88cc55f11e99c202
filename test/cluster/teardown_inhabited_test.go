//go:build cluster

package cluster_test

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/teardown"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// inhabited is a cluster with every controller at work, beside a neighbour.
type inhabited struct {
	prod
	// staying is what the account is to hold in the end.
	staying map[string]string
}

func newInhabited(t *testing.T) inhabited {
	c := labtest.NewWithAWS(t)
	network := c.Network("prod")
	network.Detailed = true
	c.AWS.Policies.EnforceTags()
	c.AddNeighbour(network)
	p := inhabited{prod{c, network}, c.Holdings()}
	delete(p.staying, network.NodeSecurityGroup)
	c.Must(c.CreateEKSCluster(t.Context(), "prod", network.Subnet))
	c.Must(c.CreateGroup(t.Context(), network.Group("nodes", 2)))
	p.addAddon()
	p.staying[c.Inhabit(network, network.NodeSecurityGroup)] = "500 GiB"
	return p
}

func (p inhabited) deletingVolumes() *teardown.Cluster {
	guard := p.guard()
	guard.DeleteVolumes = true
	return guard
}

// requireNothingElseLeft does what Terraform does after the guard, but for the VPC, which the neighbour keeps.
func (p inhabited) requireNothingElseLeft() {
	p.T.Helper()
	p.StopControllers()
	p.Must(p.network.DeleteGroup(p.T.Context(), "nodes"))
	p.Must(p.network.DeleteCluster(p.T.Context()))
	_, err := p.AWS.Inside.EC2.DeleteSecurityGroup(p.T.Context(), &ec2.DeleteSecurityGroupInput{GroupId: &p.network.NodeSecurityGroup})
	p.Must(err)
	p.RequireHoldings(p.staying)
}

func TestEachThingStopsBeforeWhatItNeeds(t *testing.T) {
	p := newInhabited(t)
	p.Install(strings.ReplaceAll(lab.Workload("coredns", 1, 1), "namespace: shop", "namespace: kube-system"))
	p.Settled(3)
	preview, err := p.deletingVolumes().Preview(t.Context())
	require.NoError(t, err)
	require.Regexp(t, `delete EBS volume vol-\w+ \(20 GiB\) of claim shop/data-cache-0`, strings.Join(preview.Work, "\n"))
	require.Regexp(t, `^EBS volume vol-\w+ \(500 GiB\) of claim shop/data-orders-0: its PersistentVolume has the policy Retain$`, strings.Join(preview.Kept, "\n"))

	var mu sync.Mutex
	var deleted []string
	p.Gateway.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if labtest.IsWork(lab.RequestOf(r)) {
			mu.Lock()
			deleted = append(deleted, r.URL.Path)
			mu.Unlock()
		}
		next.ServeHTTP(w, r)
	})
	notes, err := p.run(p.deletingVolumes())
	require.NoError(t, err)
	require.Empty(t, notes, "the controllers did their own clean-up")

	last := -1
	for _, part := range []string{"/pods/cache-0", "/persistentvolumeclaims/data-cache-0", "/pods/payments-", "/pods/csi-controller-", "/daemonsets/aws-node"} {
		at := -1
		for i, path := range deleted {
			if strings.Contains(path, part) {
				at = i
			}
		}
		require.Greater(t, at, last, "%s in %v", part, deleted)
		last = at
	}
	require.False(t, slices.ContainsFunc(p.AWS.Writes(), func(call *awsproxy.Call) bool { return strings.HasSuffix(call.Action, "Volume") }))
	p.requireNothingElseLeft()
}

func TestUnaskedItLeavesEveryVolumeAndNamesIt(t *testing.T) {
	p := newInhabited(t)
	preview, err := p.guard().Preview(t.Context())
	require.NoError(t, err)
	require.Len(t, preview.Kept, 3)
	for id, held := range p.Holdings() {
		if slices.ContainsFunc(preview.Kept, func(line string) bool { return strings.HasPrefix(line, "EBS volume "+id+" ("+held+")") }) {
			p.staying[id] = held
		}
	}
	notes, err := p.run(p.guard())
	require.NoError(t, err)
	require.Empty(t, notes)
	claims, err := p.Kube.CoreV1().PersistentVolumeClaims("shop").List(t.Context(), metav1.ListOptions{})
	p.Must(err)
	require.Len(t, claims.Items, 3)
	p.requireNothingElseLeft()
}

func TestWithEachControllerDeadNothingElseIsLeft(t *testing.T) {
	for controller, note := range map[lab.Controller]string{
		lab.BalancerController: "No controller removed load balancer k8s-web-",
		lab.Karpenter:          "No controller removed instance profile prod_",
		lab.CSIController:      "No controller removed EBS volume vol-",
	} {
		t.Run(string(controller), func(t *testing.T) {
			p := newInhabited(t)
			p.StopController(controller)
			guard := p.deletingVolumes()
			guard.ControllerTimeout = 3 * time.Second
			notes, err := p.run(guard)
			require.NoError(t, err)
			require.Contains(t, notes, note)
			p.requireNothingElseLeft()
		})
	}
}

func TestKilledAfterAnyChangeNothingElseIsLeft(t *testing.T) {
	p := newInhabited(t)
	stoppedIn := map[string]bool{}
	for runs := 0; ; runs++ {
		p.StopAfter(1)
		guard := p.deletingVolumes()
		guard.Cloud = p.NewCloud()
		_, err := p.run(guard)
		require.Less(t, runs, 100, "no progress: %v", err)
		if err == nil {
			break
		}
		require.ErrorContains(t, err, "Forbidden")
		stoppedIn[wait.AsFailure("", err).Summary] = true
	}
	require.Len(t, stoppedIn, 3)
	p.requireNothingElseLeft()
}

func TestThePodsOfAWebhookThatTheTeardownNeedsStay(t *testing.T) {
	p := newProd(t, 1)
	p.Install(lab.Workload("policy", 1, 1), lab.Workload("web", 1, 1), `
{apiVersion: v1, kind: Service, metadata: {name: policy, namespace: shop}, spec: {selector: {app: policy}, ports: [{port: 443}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: policy}, webhooks: [{
  name: policy.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {namespace: shop, name: policy}},
  objectSelector: {matchLabels: {matches: nothing}}, rules: [{apiGroups: [apps], apiVersions: [v1], operations: ["*"], resources: ["*"]}]}]}`)
	p.Settled(1)
	policy := p.PodNames("app=policy")
	preview, err := p.guard().Preview(t.Context())
	require.NoError(t, err)
	require.ErrorContains(t, preview.Notices, "The pods of Service shop/policy run until their instances are terminated")
	_, err = p.run(p.guard())
	require.NoError(t, err)
	require.Equal(t, policy, p.PodNames(""))
}
