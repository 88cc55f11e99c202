//go:build cluster

package cluster_test

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/sweep"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
)

func TestAProtectedInstanceOfKarpentersIsFoundFirst(t *testing.T) {
	p := newProd(t, 1)
	p.Must(p.RunKarpenter(t.Context(), p.network))
	p.Install(lab.NodePool("spot"))
	p.Settled(2)
	instance := p.findings(sweep.KarpenterInstances)[0].ID
	_, err := p.AWS.Inside.EC2.ModifyInstanceAttribute(t.Context(), &ec2.ModifyInstanceAttributeInput{
		InstanceId: &instance, DisableApiTermination: &ec2types.AttributeBooleanValue{Value: new(true)},
	})
	p.Must(err)
	check := p.unchanged()
	_, err = p.run(p.guard())
	require.ErrorContains(t, err, "Instance "+instance+" has termination protection")
	check()
}
