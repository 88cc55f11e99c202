package awsproxy

import (
	"context"
	"errors"
	"fmt"
	"html"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
)

// Override is an entry of a mixed instances policy. One with a launch template of its own follows its latest version.
type Override struct {
	InstanceType, TemplateID, TemplateName string
	Weight                                 int
}

// Scaling takes over from moto how a group launches, for the groups that a test has said more about. Moto then only
// holds their instances: its desired capacity follows their number.
type Scaling struct {
	proxy *Proxy

	// resizing is held while a group's instances are brought to its size.
	resizing sync.Mutex

	mu     sync.Mutex
	groups map[string]*scaledGroup
	// parameters holds AMIs by the names of Systems Manager parameters.
	parameters map[string]string
}

type scaledGroup struct {
	desired int
	// most is zero where the group's maximum is not enforced.
	least, most int
	zones
	targetGroups []string
	// chosen is as Chosen gives it.
	chosen    []string
	overrides []Override
	failure   string
	// warm is nil with no warm pool. Only the images and templates of its instances are real.
	warm []Instance
	// activities holds each one's XML, the newest first.
	activities []string
	hooks      map[string]bool
	// waiting holds the instances that a lifecycle hook keeps in a state.
	waiting map[string]string
}

const (
	launching   = "autoscaling:EC2_INSTANCE_LAUNCHING"
	terminating = "autoscaling:EC2_INSTANCE_TERMINATING"
	alias       = "resolve:ssm:"
)

func (s *Scaling) forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.groups, s.parameters = map[string]*scaledGroup{}, map[string]string{}
}

func (s *Scaling) members(group string) []Instance {
	return slices.DeleteFunc(s.proxy.Instances.Running(), func(instance Instance) bool { return instance.Group != group || instance.detached })
}

// change takes the group over, if it has not been yet, and then lets it launch what it lacks.
func (s *Scaling) change(ctx context.Context, name string, do func(*scaledGroup)) error {
	s.resizing.Lock()
	defer s.resizing.Unlock()
	return s.changeLocked(ctx, name, do)
}

func (s *Scaling) changeLocked(ctx context.Context, name string, do func(*scaledGroup)) error {
	size := len(s.members(name))
	s.mu.Lock()
	if s.groups[name] == nil {
		s.groups[name] = &scaledGroup{desired: size, hooks: map[string]bool{}, waiting: map[string]string{}}
	}
	do(s.groups[name])
	s.mu.Unlock()
	s.rebalanceSoon(name)
	return s.fill(ctx, name)
}

// Mix gives a group a mixed instances policy that launches the first override, and a desired capacity in its units.
func (s *Scaling) Mix(ctx context.Context, group string, desired int, overrides ...Override) error {
	return s.change(ctx, group, func(g *scaledGroup) { g.desired, g.overrides = desired, overrides })
}

// FailLaunches makes each launch fail with this message, until it is empty. Either way the group tries again.
func (s *Scaling) FailLaunches(ctx context.Context, group, message string) error {
	return s.change(ctx, group, func(g *scaledGroup) { g.failure = message })
}

// Warm replaces a group's warm pool with instances of its present template.
func (s *Scaling) Warm(ctx context.Context, group string, size int) error {
	instance, err := s.proxy.Instances.launchOf(ctx, group, Override{})
	if err != nil {
		return err
	}
	warm := slices.Repeat([]Instance{instance}, size)
	for i := range warm {
		warm[i].ID = fmt.Sprintf("i-%017x", time.Now().UnixNano())
	}
	return s.change(ctx, group, func(g *scaledGroup) { g.warm = warm })
}

// SetParameter sets the AMI that a launch template gets for the image "resolve:ssm:" + name.
func (s *Scaling) SetParameter(name, image string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.parameters[name] = image
}

func (s *Scaling) resolve(image string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if name, isAlias := strings.CutPrefix(image, alias); isAlias {
		return s.parameters[name]
	}
	return image
}

func (g *scaledGroup) weightOf(instance Instance) int {
	for _, override := range g.overrides {
		if override.InstanceType == instance.Type {
			return override.Weight
		}
	}
	return 0
}

func (g *scaledGroup) note(description, status, message string) {
	g.activities = slices.Insert(g.activities, 0, fmt.Sprintf("<member><ActivityId>activity-%d</ActivityId><Description>%s</Description>"+
		"<StartTime>%s</StartTime><StatusCode>%s</StatusCode><StatusMessage>%s</StatusMessage></member>",
		len(g.activities), html.EscapeString(description), time.Now().UTC().Format(time.RFC3339Nano), status, html.EscapeString(message)))
}

// fill launches until the desired capacity is reached or passed.
func (s *Scaling) fill(ctx context.Context, name string) error {
	for members := s.members(name); s.mayLaunch(name, members); members = s.members(name) {
		size := int32(len(members) + 1)
		_, err := s.proxy.Inside.AutoScaling.UpdateAutoScalingGroup(ctx, &autoscaling.UpdateAutoScalingGroupInput{
			AutoScalingGroupName: &name, DesiredCapacity: &size, MaxSize: &size,
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Scaling) mayLaunch(name string, members []Instance) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	g, capacity := s.groups[name], 0
	for _, instance := range members {
		capacity += max(1, g.weightOf(instance))
	}
	if capacity < g.desired && g.failure != "" {
		g.note("Launching a new EC2 instance.  Status Reason: "+g.failure, "Failed", g.failure)
	}
	return capacity < g.desired && g.failure == ""
}

// launched says what a group's new instance is: one from its warm pool, or else one of its first override.
func (s *Scaling) launched(instance *Instance) (warm *Instance, override Override) {
	s.mu.Lock()
	defer s.mu.Unlock()
	g := s.groups[instance.Group]
	if g == nil {
		return nil, override
	}
	if g.note("Launching a new EC2 instance: "+instance.ID, "Successful", ""); g.hooks[launching] {
		g.waiting[instance.ID] = "Pending:Wait"
	}
	g.place(instance)
	for _, arn := range g.targetGroups {
		s.proxy.Targets.register(arn, instance.ID, "", "")
	}
	if len(g.warm) > 0 {
		warm, g.warm = &g.warm[0], g.warm[1:]
	}
	if len(g.overrides) > 0 {
		override = g.overrides[0]
	}
	return warm, override
}

func (s *Scaling) layer(call *Call, next Handler) Reply {
	ctx, name := context.WithoutCancel(call.Request.Context()), call.Form.Get("AutoScalingGroupName")
	var err error
	switch call.Action {
	case "DescribeAutoScalingGroups":
		return call.edit(next(call), s.showGroups)
	case "DescribeLaunchTemplateVersions":
		if call.Form.Get("ResolveAlias") == "true" {
			return call.edit(next(call), s.showImages)
		}
	case "DescribeScalingActivities", "DescribeWarmPool":
		return call.Result(s.list(name, call.Action))
	case "PutLifecycleHook":
		err = s.change(ctx, name, func(g *scaledGroup) { g.hooks[call.Form.Get("LifecycleTransition")] = true })
	case "CompleteLifecycleAction":
		if err = s.complete(ctx, name, call.Form.Get("InstanceId")); err == nil {
			return call.Result("")
		}
	case "SetDesiredCapacity", "LaunchInstances":
		return s.resize(ctx, call, next)
	case "DetachInstances", "TerminateInstanceInAutoScalingGroup":
		return s.remove(ctx, call, next)
	}
	if err != nil {
		return call.Broken(err)
	}
	return next(call)
}

// remove takes one instance out of its group. A termination hook holds only one that the group itself terminates.
func (s *Scaling) remove(ctx context.Context, call *Call, next Handler) Reply {
	s.resizing.Lock()
	defer s.resizing.Unlock()
	id, name := call.Form.Get("InstanceId")+call.Form.Get("InstanceIds.member.1"), ""
	for _, instance := range s.proxy.Instances.Running() {
		if instance.ID == id && !instance.detached {
			name = instance.Group
		}
	}
	s.mu.Lock()
	g := s.groups[name]
	decrements := call.Form.Get("ShouldDecrementDesiredCapacity") == "true"
	belowMinimum := g != nil && decrements && g.desired <= g.least
	held := g != nil && !belowMinimum && call.Action != "DetachInstances" && s.hold(g, name, id)
	s.mu.Unlock()
	if g == nil {
		return next(call)
	}
	if belowMinimum {
		return call.Fail(http.StatusBadRequest, "ValidationError", "Terminating the instance without a replacement would violate the group's minimum size.")
	}
	forwarded := *call
	forwarded.Form = maps.Clone(call.Form)
	forwarded.Form.Set("ShouldDecrementDesiredCapacity", "true")
	if held {
		forwarded.Action, forwarded.Form["Action"] = "DetachInstances", []string{"DetachInstances"}
		forwarded.Form["AutoScalingGroupName"], forwarded.Form["InstanceIds.member.1"] = []string{name}, []string{id}
	}
	reply := next(&forwarded)
	if reply.Status != http.StatusOK {
		return reply
	}
	err := s.changeLocked(ctx, name, func(g *scaledGroup) {
		g.note("Removing EC2 instance: "+id, "Successful", "")
		s.letGo(g, id)
		if decrements {
			g.desired--
		}
	})
	if err != nil {
		return call.Broken(err)
	}
	return call.Result("")
}

// hold reports an instance that runs on for a while: until its hook is completed, or until its load balancers have dropped it.
func (s *Scaling) hold(g *scaledGroup, name, id string) bool {
	switch {
	case g.hooks[terminating]:
		g.waiting[id] = "Terminating:Wait"
	case len(g.targetGroups) > 0:
		g.waiting[id] = "Terminating"
		s.later(g, name, s.proxy.Targets.Delay(), func(ctx context.Context) error { return s.complete(ctx, name, id) })
	default:
		return false
	}
	return true
}

// later does nothing after a Reset. A failure shows in the test that waits for the effect.
func (s *Scaling) later(g *scaledGroup, name string, delay time.Duration, do func(context.Context) error) {
	time.AfterFunc(delay, func() {
		s.mu.Lock()
		lasts := s.groups[name] == g
		s.mu.Unlock()
		if lasts {
			_ = do(context.Background())
		}
	})
}

func (s *Scaling) letGo(g *scaledGroup, id string) {
	delete(g.zoneOf, id)
	for _, arn := range g.targetGroups {
		s.proxy.Targets.deregister(arn, id)
	}
}

// follow is for an instance that ends without its group's doing.
func (s *Scaling) follow(instance Instance, running bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if g := s.groups[instance.Group]; g != nil && !running {
		s.letGo(g, instance.ID)
	}
}

func (s *Scaling) complete(ctx context.Context, name, id string) error {
	var state string
	err := s.change(ctx, name, func(g *scaledGroup) {
		state = g.waiting[id]
	})
	if err == nil && strings.HasPrefix(state, "Terminating") {
		_, err = s.proxy.Inside.EC2.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{id}})
	}
	return errors.Join(err, s.change(ctx, name, func(g *scaledGroup) { delete(g.waiting, id) }))
}

// Waiting returns the instances that the group's lifecycle hooks hold, with their states.
func (s *Scaling) Waiting(group string) map[string]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.groups[group].waiting)
}
