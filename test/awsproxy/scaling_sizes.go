package awsproxy

import (
	"cmp"
	"context"
	"fmt"
	"html"
	"net/http"
	"slices"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
)

// Shape is what a test says of a group's sizes, zones and load balancers.
type Shape struct {
	Min, Desired, Max int
	// Zones is empty for a group that stays in its own. With several, the group must have been created empty.
	Zones []string
	// TargetGroups are those that it registers its instances with.
	TargetGroups []string
}

// Shape takes a group over, and launches what it then lacks.
func (s *Scaling) Shape(ctx context.Context, group string, shape Shape) error {
	members := s.members(group)
	return s.change(ctx, group, func(g *scaledGroup) {
		g.least, g.desired, g.most = shape.Min, shape.Desired, shape.Max
		g.targetGroups = shape.TargetGroups
		if g.names == nil && len(shape.Zones) > 0 {
			g.zones = zones{names: shape.Zones, zoneOf: map[string]string{}}
		}
		for _, arn := range g.targetGroups {
			for _, instance := range members {
				s.proxy.Targets.register(arn, instance.ID, "", "")
			}
		}
	})
}

// resize answers SetDesiredCapacity and LaunchInstances. A group that is made smaller than it is terminates its oldest instances.
func (s *Scaling) resize(ctx context.Context, call *Call, next Handler) Reply {
	name := call.Form.Get("AutoScalingGroupName")
	s.mu.Lock()
	g := s.groups[name]
	s.mu.Unlock()
	if g == nil {
		return next(call)
	}
	var refusal, failure string
	zone := call.Form.Get("AvailabilityZones.member.1")
	err := s.change(ctx, name, func(g *scaledGroup) {
		desired, _ := strconv.Atoi(call.Form.Get("DesiredCapacity")) // the SDK has written it
		if call.Action == "LaunchInstances" {
			desired, failure = g.desired+1, g.failure
		}
		switch {
		case g.most > 0 && desired > g.most, desired < g.least:
			refusal = fmt.Sprintf("New SetDesiredCapacity value %d is outside the limits of the AutoScalingGroup.", desired)
		case failure == "":
			g.desired, g.next = desired, zone
		}
	})
	for err == nil && len(s.members(name)) > s.desired(name) {
		err = s.scaleIn(ctx, name, "")
	}
	switch {
	case err != nil:
		return call.Broken(err)
	case refusal != "":
		return call.Fail(http.StatusBadRequest, "ValidationError", refusal)
	case failure != "":
		return call.Result("<Errors><member><ErrorMessage>" + html.EscapeString(failure) + "</ErrorMessage></member></Errors>")
	}
	return call.Result("<Instances><member><AvailabilityZone>" + zone + "</AvailabilityZone></member></Instances>")
}

func (s *Scaling) desired(name string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.groups[name].desired
}

// scaleIn terminates the oldest instance, of one zone unless that is empty. The group launches another only if it then lacks one.
func (s *Scaling) scaleIn(ctx context.Context, name, zone string) error {
	members := slices.DeleteFunc(s.members(name), func(instance Instance) bool { return zone != "" && instance.Zone != zone })
	if len(members) == 0 {
		return nil
	}
	oldest := slices.MinFunc(members, func(a, b Instance) int { return a.launched.Compare(b.launched) })
	s.mu.Lock()
	s.groups[name].chosen = append(s.groups[name].chosen, oldest.ID)
	s.mu.Unlock()
	_, err := s.proxy.Inside.AutoScaling.TerminateInstanceInAutoScalingGroup(ctx, &autoscaling.TerminateInstanceInAutoScalingGroupInput{
		InstanceId: &oldest.ID, ShouldDecrementDesiredCapacity: new(false),
	})
	return err
}

// Chosen returns the instances that a group has terminated by its own choice, to scale in or to level its zones.
func (s *Scaling) Chosen(group string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.groups[group].chosen)
}

// zones are those of a group that has several.
type zones struct {
	names  []string
	zoneOf map[string]string
	// next, unless it is empty, is where the next instance has been asked for.
	next string
}

// extremes returns a zone with the fewest instances and one with the most, and how far apart they are. AWS does not say how it breaks
// a tie, so this takes the last.
func (z zones) extremes() (emptiest, fullest string, apart int) {
	counts := map[string]int{}
	for _, zone := range z.zoneOf {
		counts[zone]++
	}
	for i, zone := range z.names {
		if i == 0 || counts[zone] <= counts[emptiest] {
			emptiest = zone
		}
		if i == 0 || counts[zone] >= counts[fullest] {
			fullest = zone
		}
	}
	return emptiest, fullest, counts[fullest] - counts[emptiest]
}

func (z *zones) place(instance *Instance) {
	if z.names == nil {
		return
	}
	emptiest, _, _ := z.extremes()
	instance.Zone, z.next = cmp.Or(z.next, emptiest), ""
	z.zoneOf[instance.ID] = instance.Zone
}

// rebalanceSoon is the process AZRebalance.
func (s *Scaling) rebalanceSoon(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	g := s.groups[name]
	if g.names == nil {
		return
	}
	s.later(g, name, Linger, func(ctx context.Context) error {
		s.resizing.Lock()
		s.mu.Lock()
		_, fullest, apart := g.extremes()
		isFailing := g.failure != ""
		s.mu.Unlock()
		s.resizing.Unlock()
		if apart <= 1 || isFailing {
			return nil
		}
		return s.scaleIn(ctx, name, fullest)
	})
}
