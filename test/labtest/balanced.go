package labtest

import (
	"fmt"
	"time"

	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
)

// NodePortService is that of an app in namespace shop, with a policy of Cluster or Local.
func NodePortService(app, policy string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: %[1]s, namespace: shop}, "+
		"spec: {type: NodePort, externalTrafficPolicy: %[2]s, selector: {app: %[1]s}, ports: [{port: 80, nodePort: %[3]d}]}}", app, policy, lab.TargetPort)
}

// Traffic sends requests for shop/web to a target group, and returns once its health checks have settled.
func (c *Cluster) Traffic(arn string, route lab.Route, healthy int) *lab.Traffic {
	c.T.Helper()
	traffic := c.SendTraffic(arn, "web", route)
	var since time.Time
	c.Eventually("the targets are healthy", func() bool {
		if c.HealthyTargets(arn) != healthy || since.IsZero() {
			since = time.Now()
		}
		return time.Since(since) > time.Second
	})
	traffic.Forget()
	return traffic
}

// HealthyTargets counts those of a target group.
func (c *Cluster) HealthyTargets(arn string) (healthy int) {
	c.T.Helper()
	out, err := c.AWS.Inside.ELBv2.DescribeTargetHealth(c.T.Context(), &elbv2.DescribeTargetHealthInput{TargetGroupArn: &arn})
	c.Must(err)
	for _, target := range out.TargetHealthDescriptions {
		if target.TargetHealth.State == "healthy" {
			healthy++
		}
	}
	return healthy
}

// RequireNoneLost also sees a few more rounds of requests.
func (c *Cluster) RequireNoneLost(traffic *lab.Traffic) {
	c.T.Helper()
	before, _ := traffic.Report()
	c.Eventually("more requests are sent", func() bool {
		sent, lost := traffic.Report()
		return sent > before+3 || len(lost) > 0
	})
	_, lost := traffic.Report()
	require.Empty(c.T, lost)
}
