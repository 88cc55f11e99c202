package lab

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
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
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
)

// An instance's tags steer its node.
const (
	// LabelTag+key becomes a label.
	LabelTag = "lab/label/"
	// TaintTag+key becomes a taint. The tag's value is "value:Effect", as in "true:NoSchedule".
	TaintTag = "lab/taint/"
	// AllocatableTag+resource sets how much of the resource the node has, as in "4" for cpu.
	AllocatableTag = "lab/allocatable/"
	// DeviceTag+resource is AllocatableTag for a resource that a device plugin reports a moment after the node has joined.
	DeviceTag = "lab/device/"
	// NeedsCNITag, set to "true", makes the node wait for a CNI.
	NeedsCNITag = "lab/needs-cni"
	// DetailedTag, set to "true", makes the node a Detailed machine.
	DetailedTag = "lab/detailed"
)

// GroupLabel names the group on each of its nodes.
const GroupLabel = "lab/group"

const deviceDelay = 1500 * time.Millisecond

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
	f.boot.Store(int64(awsproxy.Pending))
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
				_ = sleep(ctx, time.Until(booted))
				_ = c.Nodes.Add(ctx, machine)
				f.reportLate(c.Nodes, machine, taggedResources(instance, DeviceTag))
			} else {
				_ = c.Nodes.Remove(ctx, machine.Name)
			}
		}
	})
	return f
}

// reportLate plays a device plugin. It goes through the fleet's events, so that it cannot touch a namesake after a Reset.
func (f *fleet) reportLate(nodes *Nodes, machine Machine, devices corev1.ResourceList) {
	if len(devices) == 0 {
		return
	}
	maps.Copy(devices, machine.Allocatable)
	time.AfterFunc(deviceDelay, func() {
		f.events <- func(ctx context.Context) {
			_ = nodes.Change(ctx, machine.Name, func(m *Machine) { m.Allocatable = devices })
		}
	})
}

func taggedResources(instance awsproxy.Instance, prefix string) corev1.ResourceList {
	resources := corev1.ResourceList{}
	for key, value := range instance.Tags {
		if name, ok := strings.CutPrefix(key, prefix); ok {
			resources[corev1.ResourceName(name)] = resource.MustParse(value)
		}
	}
	return resources
}

func (f *fleet) machine(instance awsproxy.Instance, image Image) Machine {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.names[instance.ID] == "" {
		f.names[instance.ID] = fmt.Sprintf("ip-10-0-%d-%d", 1+len(f.names)/200, 11+len(f.names)%200)
	}
	machine := Machine{
		Name: f.names[instance.ID], Image: image, ProviderID: "aws:///" + instance.Zone + "/" + instance.ID,
		NeedsCNI: instance.Tags[NeedsCNITag] == "true", Detailed: instance.Tags[DetailedTag] == "true",
		Allocatable: taggedResources(instance, AllocatableTag),
		Labels:      map[string]string{GroupLabel: instance.Group, corev1.LabelTopologyZone: instance.Zone},
	}
	for key, value := range instance.Tags {
		if label, ok := strings.CutPrefix(key, LabelTag); ok {
			machine.Labels[label] = value
		}
		if taint, ok := strings.CutPrefix(key, TaintTag); ok {
			value, effect, _ := strings.Cut(value, ":")
			machine.Taints = append(machine.Taints, corev1.Taint{Key: taint, Value: value, Effect: corev1.TaintEffect(effect)})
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
	Name string
	Size int32
	// Max defaults to two more.
	Max   int32
	Image Image
	// Tags go on the group and its instances.
	Tags map[string]string
	// Zone is a full name such as eu-west-1b. The default is the subnet's, or else the region's first.
	Zone string
	// Subnet and SecurityGroups are optional.
	Subnet         string
	SecurityGroups []string
}

// CreateGroup launches the group's instances, whose nodes join shortly after.
func (c *Cluster) CreateGroup(ctx context.Context, group Group) error {
	data := group.Image.templateData()
	data.SecurityGroupIds = group.SecurityGroups
	template, err := c.AWS.Inside.EC2.CreateLaunchTemplate(ctx, &ec2.CreateLaunchTemplateInput{LaunchTemplateName: &group.Name, LaunchTemplateData: data})
	if err != nil {
		return err
	}
	input := &autoscaling.CreateAutoScalingGroupInput{
		AutoScalingGroupName: &group.Name, MinSize: aws.Int32(min(1, group.Size)), DesiredCapacity: &group.Size, MaxSize: new(cmp.Or(group.Max, group.Size+2)),
		LaunchTemplate:    &asgtypes.LaunchTemplateSpecification{LaunchTemplateId: template.LaunchTemplate.LaunchTemplateId, Version: aws.String("$Latest")},
		AvailabilityZones: []string{cmp.Or(group.Zone, awsproxy.Region+"a")},
	}
	if group.Subnet != "" {
		input.AvailabilityZones, input.VPCZoneIdentifier = nil, &group.Subnet
	}
	for key, value := range group.Tags {
		input.Tags = append(input.Tags, asgtypes.Tag{Key: &key, Value: &value, PropagateAtLaunch: aws.Bool(true)})
	}
	_, err = c.AWS.Inside.AutoScaling.CreateAutoScalingGroup(ctx, input)
	return err
}

// SetImage adds a launch template version that is like no other, so that the group's next instances boot image.
func (c *Cluster) SetImage(ctx context.Context, group string, image Image) error {
	data := image.templateData()
	data.TagSpecifications = []ec2types.LaunchTemplateTagSpecificationRequest{{
		ResourceType: ec2types.ResourceTypeVolume, Tags: []ec2types.Tag{{Key: new("lab/revision"), Value: new(rand.Text())}},
	}}
	_, err := c.AWS.Inside.EC2.CreateLaunchTemplateVersion(ctx, &ec2.CreateLaunchTemplateVersionInput{LaunchTemplateName: &group, LaunchTemplateData: data})
	return err
}

// RevertImage adds a version like the first, of a group that was created with this image and these security groups.
func (c *Cluster) RevertImage(ctx context.Context, group string, image Image, securityGroups ...string) error {
	data := image.templateData()
	data.SecurityGroupIds = securityGroups
	_, err := c.AWS.Inside.EC2.CreateLaunchTemplateVersion(ctx, &ec2.CreateLaunchTemplateVersionInput{LaunchTemplateName: &group, LaunchTemplateData: data})
	return err
}

func (i Image) templateData() *ec2types.RequestLaunchTemplateData {
	return &ec2types.RequestLaunchTemplateData{ImageId: &i.ID, InstanceType: ec2types.InstanceTypeM5Large}
}
