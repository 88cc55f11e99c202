package awsproxy

import (
	"context"
	"net/http"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// dependencies refuses to delete a security group, subnet or VPC that something still uses.
func (p *Proxy) dependencies(call *Call, next Handler) Reply {
	parameter := map[string]string{"DeleteSecurityGroup": "GroupId", "DeleteSubnet": "SubnetId", "DeleteVpc": "VpcId"}[call.Action]
	if parameter == "" || call.isDryRun() {
		return next(call)
	}
	id := call.Form.Get(parameter)
	used, err := p.isUsed(call.Request.Context(), id)
	switch {
	case err != nil:
		return call.Broken(err)
	case used:
		return call.Fail(http.StatusBadRequest, "DependencyViolation", "resource "+id+" has a dependent object")
	}
	return next(call)
}

func (p *Proxy) isUsed(ctx context.Context, id string) (bool, error) {
	if slices.ContainsFunc(p.Interfaces.All(), func(eni Interface) bool { return eni.Subnet == id || slices.Contains(eni.Groups, id) }) {
		return true, nil
	}
	described, err := p.Moto.EC2.DescribeSecurityGroups(ctx, &ec2.DescribeSecurityGroupsInput{})
	if err != nil {
		return false, err
	}
	refers := func(rule ec2types.IpPermission) bool {
		return slices.ContainsFunc(rule.UserIdGroupPairs, func(pair ec2types.UserIdGroupPair) bool { return aws.ToString(pair.GroupId) == id })
	}
	return slices.ContainsFunc(described.SecurityGroups, func(group ec2types.SecurityGroup) bool {
		return aws.ToString(group.VpcId) == id && *group.GroupName != "default" ||
			*group.GroupId != id && slices.ContainsFunc(slices.Concat(group.IpPermissions, group.IpPermissionsEgress), refers)
	}), nil
}

func (p *Proxy) vpcOf(ctx context.Context, subnet string) (string, error) {
	described, err := p.Moto.EC2.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{SubnetIds: []string{subnet}})
	if err != nil {
		return "", err
	}
	return *described.Subnets[0].VpcId, nil
}
