package awsproxy

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/beevik/etree"
)

// Instance is a running instance, as AWS would have launched it.
type Instance struct {
	ID      string
	Zone    string
	ImageID string
	// VPC and Subnet are where it runs.
	VPC, Subnet    string
	SecurityGroups []string
	// Tags are the instance's at launch.
	Tags map[string]string
	Type string
	// Group and the template are empty for an instance that no group launched.
	Group                                     string
	TemplateID, TemplateName, TemplateVersion string

	detached bool
	launched time.Time
}

// Listener hears of a launch or an end before the caller gets its reply.
type Listener func(instance Instance, running bool)

// Instances pins each instance to the launch template version in force at its launch,
// which moto does not, and tells listeners when instances come and go.
type Instances struct {
	moto    *Client
	scaling *Scaling

	mu          sync.Mutex
	running     map[string]Instance
	transitions map[string]transition
	listeners   []Listener
}

// Listen adds a listener until the next Reset. It must not call the proxy before it returns.
func (i *Instances) Listen(listener Listener) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.listeners = append(i.listeners, listener)
}

// Running returns the instances that run now.
func (i *Instances) Running() []Instance {
	i.mu.Lock()
	defer i.mu.Unlock()
	return slices.Collect(maps.Values(i.running))
}

func (i *Instances) forget() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.running, i.transitions, i.listeners = map[string]Instance{}, map[string]transition{}, nil
}

var launchesOrEnds = []string{
	"RunInstances", "TerminateInstances", "CreateAutoScalingGroup", "UpdateAutoScalingGroup", "DeleteAutoScalingGroup",
	"SetDesiredCapacity", "DetachInstances", "TerminateInstanceInAutoScalingGroup",
}

func (i *Instances) follow(call *Call, next Handler) Reply {
	if call.Action == "CreateLaunchTemplateVersion" {
		call.Form.Del("LaunchTemplateData.UserData") // moto fails to launch from a later version that has any
	}
	changes := slices.Contains(launchesOrEnds, call.Action)
	pin := map[string]func(*etree.Document){"DescribeAutoScalingGroups": i.pinTemplates, "DescribeInstances": i.pinImages}[call.Action]
	if !changes && pin == nil {
		return next(call)
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	reply := next(call)
	if !changes {
		return call.edit(reply, pin)
	}
	i.noteDetached(call, reply)
	if err := i.sync(context.WithoutCancel(call.Request.Context())); err != nil {
		return call.Broken(err)
	}
	return reply
}

func (i *Instances) pinTemplates(document *etree.Document) {
	for _, member := range document.FindElements("//Instances/member") {
		instance := i.running[member.SelectElement("InstanceId").Text()]
		if template := member.SelectElement("LaunchTemplate"); template != nil {
			setChild(member, "InstanceType", instance.Type)
			setChild(template, "LaunchTemplateId", instance.TemplateID)
			setChild(template, "LaunchTemplateName", instance.TemplateName)
			setChild(template, "Version", instance.TemplateVersion)
		}
	}
}

func (i *Instances) pinImages(document *etree.Document) {
	for _, item := range document.FindElements("//instancesSet/item") {
		if instance, runs := i.running[item.SelectElement("instanceId").Text()]; runs {
			setChild(item, "imageId", instance.ImageID)
		}
	}
}

func (i *Instances) sync(ctx context.Context) error {
	described, err := i.moto.EC2.DescribeInstances(ctx, &ec2.DescribeInstancesInput{
		Filters:    []ec2types.Filter{{Name: new("instance-state-name"), Values: []string{"pending", "running"}}},
		MaxResults: aws.Int32(math.MaxInt32), // moto would stop at 100 reservations
	})
	if err != nil {
		return err
	}
	running := map[string]Instance{}
	var launched []Instance
	for _, reservation := range described.Reservations {
		for _, each := range reservation.Instances {
			instance, known := i.running[*each.InstanceId]
			if !known {
				instance = Instance{
					ID:      *each.InstanceId,
					Zone:    aws.ToString(each.Placement.AvailabilityZone),
					ImageID: aws.ToString(each.ImageId),
					Tags:    map[string]string{},

					launched: time.Now(),
				}
				for _, tag := range each.Tags {
					instance.Tags[*tag.Key] = aws.ToString(tag.Value)
				}
				instance.VPC, instance.Subnet = aws.ToString(each.VpcId), aws.ToString(each.SubnetId)
				for _, group := range each.SecurityGroups {
					instance.SecurityGroups = append(instance.SecurityGroups, aws.ToString(group.GroupId))
				}
				instance.Group = instance.Tags["aws:autoscaling:groupName"]
				launched = append(launched, instance)
			}
			running[instance.ID] = instance
		}
	}
	for id, instance := range i.running {
		if _, alive := running[id]; !alive {
			i.announce(instance, false)
		}
	}
	byGroup := map[string]Instance{}
	for _, instance := range launched {
		if instance.Group != "" {
			warm, override := i.scaling.launched(&instance)
			like, known := byGroup[instance.Group]
			if warm != nil {
				like = *warm
			} else if !known {
				if like, err = i.launchOf(ctx, instance.Group, override); err != nil {
					return err
				}
				byGroup[instance.Group] = like
			}
			instance.ImageID, instance.Type, instance.SecurityGroups = like.ImageID, like.Type, like.SecurityGroups
			instance.TemplateID, instance.TemplateName, instance.TemplateVersion = like.TemplateID, like.TemplateName, like.TemplateVersion
			running[instance.ID] = instance
		}
		i.announce(instance, true)
	}
	i.running = running
	return nil
}

func (i *Instances) announce(instance Instance, running bool) {
	if running {
		i.transitions[instance.ID] = transition{Instance: instance, until: time.Now().Add(Pending)}
	} else {
		i.transitions[instance.ID] = transition{Instance: instance, ending: true, until: time.Now().Add(Linger)}
	}
	for _, listener := range i.listeners {
		listener(instance, running)
	}
}

// launchOf gives what an instance takes from the launch template that its group has now.
func (i *Instances) launchOf(ctx context.Context, group string, override Override) (Instance, error) {
	groups, err := i.moto.AutoScaling.DescribeAutoScalingGroups(ctx, &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{group}})
	if err != nil {
		return Instance{}, err
	}
	var template *asgtypes.LaunchTemplateSpecification
	for _, each := range groups.AutoScalingGroups {
		template = each.LaunchTemplate
	}
	if override.TemplateID != "" {
		template = &asgtypes.LaunchTemplateSpecification{LaunchTemplateId: &override.TemplateID, Version: new("$Latest")}
	}
	if template == nil {
		return Instance{}, fmt.Errorf("group %s has no launch template", group)
	}
	versions, err := i.moto.EC2.DescribeLaunchTemplateVersions(ctx, &ec2.DescribeLaunchTemplateVersionsInput{
		LaunchTemplateId: template.LaunchTemplateId, Versions: []string{aws.ToString(template.Version)},
	})
	if err != nil {
		return Instance{}, err
	}
	version := versions.LaunchTemplateVersions[0]
	data := version.LaunchTemplateData
	return Instance{
		ImageID: i.scaling.resolve(aws.ToString(data.ImageId)), Type: cmp.Or(override.InstanceType, string(data.InstanceType)), SecurityGroups: data.SecurityGroupIds,
		TemplateID: *version.LaunchTemplateId, TemplateName: *version.LaunchTemplateName, TemplateVersion: strconv.FormatInt(*version.VersionNumber, 10),
	}, nil
}
