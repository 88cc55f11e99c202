package awsproxy

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/beevik/etree"
)

func setChild(parent *etree.Element, name, text string) {
	if parent.SelectElement(name) == nil {
		parent.CreateElement(name)
	}
	parent.SelectElement(name).SetText(text)
}

func (s *Scaling) showGroups(document *etree.Document) {
	running := map[string]Instance{}
	for _, instance := range s.proxy.Instances.Running() {
		running[instance.ID] = instance
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, element := range document.FindElements("//AutoScalingGroups/member") {
		g := s.groups[element.SelectElement("AutoScalingGroupName").Text()]
		if g == nil {
			continue
		}
		setChild(element, "DesiredCapacity", strconv.Itoa(g.desired))
		if g.warm != nil {
			setChild(element.CreateElement("WarmPoolConfiguration"), "PoolState", "Stopped")
		}
		g.showPolicy(element)
		g.showShape(element)
		members := element.SelectElement("Instances")
		for id, state := range g.waiting {
			member := members.FindElement("member[InstanceId='" + id + "']")
			if member == nil {
				member = members.CreateElement("member")
			}
			setChild(member, "InstanceId", id)
			setChild(member, "LifecycleState", state)
		}
		for _, member := range members.ChildElements() {
			if instance, runs := running[member.SelectElement("InstanceId").Text()]; runs {
				setChild(member, "AvailabilityZone", instance.Zone)
			}
			if weight := g.weightOf(running[member.SelectElement("InstanceId").Text()]); weight > 0 {
				setChild(member, "WeightedCapacity", strconv.Itoa(weight))
			}
		}
	}
}

func (g *scaledGroup) showShape(group *etree.Element) {
	setList := func(name string, values []string) {
		if old := group.SelectElement(name); old != nil {
			group.RemoveChild(old)
		}
		list := group.CreateElement(name)
		for _, value := range values {
			list.CreateElement("member").SetText(value)
		}
	}
	setChild(group, "MinSize", strconv.Itoa(g.least))
	setChild(group, "MaxSize", strconv.Itoa(cmp.Or(g.most, g.desired+2)))
	if g.names != nil {
		setList("AvailabilityZones", g.names)
	}
	if g.targetGroups != nil {
		setList("TargetGroupARNs", g.targetGroups)
	}
}

// showPolicy moves the group's launch template into its mixed instances policy.
func (g *scaledGroup) showPolicy(group *etree.Element) {
	if len(g.overrides) == 0 {
		return
	}
	base := group.RemoveChild(group.SelectElement("LaunchTemplate")).(*etree.Element)
	policy := group.CreateElement("MixedInstancesPolicy").CreateElement("LaunchTemplate")
	base.Tag = "LaunchTemplateSpecification"
	policy.AddChild(base)
	overrides := policy.CreateElement("Overrides")
	for _, override := range g.overrides {
		member := overrides.CreateElement("member")
		setChild(member, "InstanceType", override.InstanceType)
		if override.TemplateID != "" {
			own := member.CreateElement("LaunchTemplateSpecification")
			setChild(own, "LaunchTemplateId", override.TemplateID)
			setChild(own, "LaunchTemplateName", override.TemplateName)
			setChild(own, "Version", "$Latest")
		}
	}
}

func (s *Scaling) showImages(document *etree.Document) {
	for _, image := range document.FindElements("//launchTemplateData/imageId") {
		image.SetText(s.resolve(image.Text()))
	}
}

// list gives a group's activities or its warm pool.
func (s *Scaling) list(name, action string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	g := s.groups[name]
	if g == nil {
		return ""
	}
	if action == "DescribeScalingActivities" {
		return "<Activities>" + strings.Join(g.activities, "") + "</Activities>"
	}
	var members strings.Builder
	for _, instance := range g.warm {
		fmt.Fprintf(&members, "<member><InstanceId>%s</InstanceId><LifecycleState>Warmed:Stopped</LifecycleState><LaunchTemplate>"+
			"<LaunchTemplateId>%s</LaunchTemplateId><LaunchTemplateName>%s</LaunchTemplateName><Version>%s</Version></LaunchTemplate></member>",
			instance.ID, instance.TemplateID, instance.TemplateName, instance.TemplateVersion)
	}
	return "<Instances>" + members.String() + "</Instances>"
}
