package lab

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
)

// An instance's tags steer its node: LabelTag+key becomes a label, and with NeedsCNITag
// the node waits for a CNI. Every node of a group has the label GroupLabel.
const (
	LabelTag    = "lab/label/"
	NeedsCNITag = "lab/needs-cni"
	GroupLabel  = "lab/group"
)

// fleet turns launches and terminations into nodes that come and go, a moment later and in order.
type fleet struct {
	mu     sync.Mutex
	names  map[string]string // by instance id
	events chan func(context.Context)
	halt   func()
	boot   atomic.Int64 // a time.Duration
}

func startFleet(c *Cluster) *fleet {
	ctx, cancel := context.WithCancel(context.Background())
	f := &fleet{names: map[string]string{}, events: make(chan func(context.Context), 10000)}
	halted := make(chan struct{})
	f.halt = func() { cancel(); <-halted }
	go func() {
		defer close(halted)
		for {
			select {
			case event := <-f.events:
				event(ctx)
			case <-ctx.Done():
				return
			}
		}
	}()
	c.AWS.Instances.Listen(func(instance awsproxy.Instance, running bool) {
		index := slices.IndexFunc(images, func(image Image) bool { return image.ID == instance.ImageID })
		if index < 0 || images[index].NeverJoins {
			return
		}
		machine, booted := f.machine(instance, images[index]), time.Now().Add(time.Duration(f.boot.Load()))
		// A node that fails to come or go shows in the test that waits for it.
		f.events <- func(ctx context.Context) {
			if running {
				_ = wait.Sleep(ctx, time.Until(booted))
				_ = c.Nodes.Add(ctx, machine)
			} else {
				_ = c.Nodes.Remove(ctx, machine.Name)
			}
		}
	})
	return f
}

func (f *fleet) machine(instance awsproxy.Instance, image Image) Machine {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.names[instance.ID] == "" {
		f.names[instance.ID] = fmt.Sprintf("ip-10-0-%d-%d", 1+len(f.names)/200, 11+len(f.names)%200)
	}
	machine := Machine{
		Name: f.names[instance.ID], Image: image, ProviderID: "aws:///" + instance.Zone + "/" + instance.ID,
		NeedsCNI: instance.Tags[NeedsCNITag] == "true", Labels: map[string]string{GroupLabel: instance.Group},
	}
	for key, value := range instance.Tags {
		if label, ok := strings.CutPrefix(key, LabelTag); ok {
			machine.Labels[label] = value
		}
	}
	return machine
}

// SetBootTime is how long a new instance takes to register its node, until the next Reset.
func (c *Cluster) SetBootTime(boot time.Duration) { c.fleet.boot.Store(int64(boot)) }

// NodeOf returns the name of an instance's node, also after it has ended.
func (c *Cluster) NodeOf(instanceID string) string {
	c.fleet.mu.Lock()
	defer c.fleet.mu.Unlock()
	return c.fleet.names[instanceID]
}

// Group is an Auto Scaling group that follows the latest version of a launch template of the same name.
type Group struct {
	Name  string
	Size  int32
	Image Image
	// Tags go on the group and its instances.
	Tags map[string]string
	// Subnet and SecurityGroups are optional.
	Subnet         string
	SecurityGroups []string
}

// CreateGroup launches the group's instances, whose nodes join shortly after.
func (c *Cluster) CreateGroup(ctx context.Context, group Group) error {
	data := group.Image.templateData()
	data.SecurityGroupIds = group.SecurityGroups
	template, err := c.Cloud.EC2.CreateLaunchTemplate(ctx, &ec2.CreateLaunchTemplateInput{LaunchTemplateName: &group.Name, LaunchTemplateData: data})
	if err != nil {
		return err
	}
	input := &autoscaling.CreateAutoScalingGroupInput{
		AutoScalingGroupName: &group.Name, MinSize: aws.Int32(min(1, group.Size)), DesiredCapacity: &group.Size, MaxSize: aws.Int32(group.Size + 2),
		LaunchTemplate:    &asgtypes.LaunchTemplateSpecification{LaunchTemplateId: template.LaunchTemplate.LaunchTemplateId, Version: aws.String("$Latest")},
		AvailabilityZones: []string{awsproxy.Region + "a"},
	}
	if group.Subnet != "" {
		input.AvailabilityZones, input.VPCZoneIdentifier = nil, &group.Subnet
	}
	for key, value := range group.Tags {
		input.Tags = append(input.Tags, asgtypes.Tag{Key: &key, Value: &value, PropagateAtLaunch: aws.Bool(true)})
	}
	_, err = c.Cloud.AutoScaling.CreateAutoScalingGroup(ctx, input)
	return err
}

// SetImage adds a launch template version, so that the group's next instances boot image.
func (c *Cluster) SetImage(ctx context.Context, group string, image Image) error {
	_, err := c.Cloud.EC2.CreateLaunchTemplateVersion(ctx, &ec2.CreateLaunchTemplateVersionInput{LaunchTemplateName: &group, LaunchTemplateData: image.templateData()})
	return err
}

func (i Image) templateData() *ec2types.RequestLaunchTemplateData {
	return &ec2types.RequestLaunchTemplateData{ImageId: &i.ID, InstanceType: ec2types.InstanceTypeM5Large}
}
