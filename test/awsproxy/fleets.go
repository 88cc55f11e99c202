package awsproxy

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// labImages begins the ids of the images that simulated machines boot, which moto does not know.
const labImages = "ami-00000000"

// fleets answers what Karpenter asks as it launches. Moto's own CreateFleet leaves out the launch template's security groups.
func (p *Proxy) fleets(call *Call, next Handler) Reply {
	switch image := cmp.Or(call.Form.Get("ImageId.1"), call.Form.Get("Filter.1.Value.1")); {
	case call.Action == "DescribeImages" && strings.HasPrefix(image, labImages):
		return call.ec2Result(fmt.Sprintf("<imagesSet><item><imageId>%[1]s</imageId><name>%[1]s</name><architecture>x86_64</architecture>"+
			"<imageState>available</imageState><creationDate>2026-01-01T00:00:00.000Z</creationDate></item></imagesSet>", image))
	case call.Action == "CreateFleet" && call.Form.Get("DryRun") == "true":
		return call.Fail(http.StatusPreconditionFailed, "DryRunOperation", "Request would have succeeded, but DryRun flag is set.")
	case call.Action == "CreateFleet":
		return p.createFleet(context.WithoutCancel(call.Request.Context()), call)
	}
	return next(call)
}

// cheapestType has the lowest price among those with four CPUs. Karpenter would replace any other to save money.
const cheapestType = "c6a.xlarge"

// cheapestOverride returns the prefixes of its fields in the form. Without cheapestType it is the first.
func cheapestOverride(call *Call) (config, override string) {
	for key, values := range call.Form {
		if override, isType := strings.CutSuffix(key, "InstanceType"); isType && values[0] == cheapestType {
			config, _, _ := strings.Cut(override, "Overrides.")
			return config, override
		}
	}
	return "LaunchTemplateConfigs.1.", "LaunchTemplateConfigs.1.Overrides.1."
}

// createFleet launches one instance.
func (p *Proxy) createFleet(ctx context.Context, call *Call) Reply {
	config, override := cheapestOverride(call)
	field := func(name string) string { return call.Form.Get(override + name) }
	versions, err := p.Moto.EC2.DescribeLaunchTemplateVersions(ctx, &ec2.DescribeLaunchTemplateVersionsInput{
		LaunchTemplateName: new(call.Form.Get(config + "LaunchTemplateSpecification.LaunchTemplateName")), Versions: []string{"$Latest"},
	})
	if err != nil {
		return call.Fail(http.StatusBadRequest, "InvalidLaunchTemplateName.NotFoundException", "The specified launch template does not exist.")
	}
	data := versions.LaunchTemplateVersions[0].LaunchTemplateData
	tags := ec2types.TagSpecification{ResourceType: ec2types.ResourceTypeInstance}
	for i, key := range call.list("TagSpecification.1.Tag.%d.Key") {
		tags.Tags = append(tags.Tags, ec2types.Tag{Key: &key, Value: new(call.Form.Get(fmt.Sprintf("TagSpecification.1.Tag.%d.Value", i+1)))})
	}
	input := &ec2.RunInstancesInput{
		MinCount: new(int32(1)), MaxCount: new(int32(1)), ImageId: new(field("ImageId")), SubnetId: new(field("SubnetId")),
		InstanceType: ec2types.InstanceType(field("InstanceType")), SecurityGroupIds: data.SecurityGroupIds,
		IamInstanceProfile: &ec2types.IamInstanceProfileSpecification{Name: data.IamInstanceProfile.Name}, TagSpecifications: []ec2types.TagSpecification{tags},
	}
	for _, eni := range data.NetworkInterfaces {
		input.SecurityGroupIds = append(input.SecurityGroupIds, eni.Groups...)
	}
	launched, err := p.Inside.EC2.RunInstances(ctx, input)
	if err != nil {
		return call.Broken(err)
	}
	instance := launched.Instances[0]
	return call.ec2Result(fmt.Sprintf("<fleetInstanceSet><item><instanceIds><item>%s</item></instanceIds><instanceType>%s</instanceType>"+
		"<lifecycle>on-demand</lifecycle><launchTemplateAndOverrides><overrides><instanceType>%[2]s</instanceType><imageId>%s</imageId>"+
		"<subnetId>%s</subnetId><availabilityZone>%s</availabilityZone></overrides></launchTemplateAndOverrides></item></fleetInstanceSet>",
		*instance.InstanceId, instance.InstanceType, *input.ImageId, *input.SubnetId, *instance.Placement.AvailabilityZone))
}
