package cloud

import (
	"testing"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/stretchr/testify/require"
)

func TestOverridesFor(t *testing.T) {
	arm, plain, byAttributes := Override{InstanceType: "c7g.large", Template: 1}, Override{InstanceType: "m5.large"}, Override{Template: 2}
	for name, test := range map[string]struct {
		overrides    []Override
		instanceType string
		want         []Override
	}{
		"no policy":                   {nil, "m5.large", []Override{{}}},
		"a template of its own":       {[]Override{plain, arm}, "c7g.large", []Override{arm}},
		"another type has its own":    {[]Override{arm, plain}, "m5.large", []Override{plain}},
		"a type no longer listed":     {[]Override{arm}, "m4.large", []Override{{}}},
		"selections by attributes":    {[]Override{byAttributes, {}}, "m5.large", []Override{byAttributes, {}}},
		"a detached one of some type": {[]Override{arm, plain}, "", []Override{arm, plain}},
	} {
		require.Equal(t, test.want, Group{Templates: make([]Template, 3), Overrides: test.overrides}.OverridesFor(test.instanceType), name)
	}
}

func TestTheOrderOfTagsAndSecurityGroupsIsNoLaunchData(t *testing.T) {
	data := func(first, second string) *ec2types.ResponseLaunchTemplateData {
		tags := func() []ec2types.Tag { return []ec2types.Tag{{Key: &first}, {Key: &second}} }
		return inOrder(&ec2types.ResponseLaunchTemplateData{
			SecurityGroupIds: []string{first, second},
			TagSpecifications: []ec2types.LaunchTemplateTagSpecification{
				{ResourceType: ec2types.ResourceType(first), Tags: tags()}, {ResourceType: ec2types.ResourceType(second), Tags: tags()},
			},
		})
	}
	require.Equal(t, data("a", "b"), data("b", "a"))
	require.NotEqual(t, data("a", "b"), data("a", "c"))
}
