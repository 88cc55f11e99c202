package awsproxy

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbv2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
)

// Targets keeps those of target groups in moto's place. They turn healthy late, and drain before they go.
type Targets struct {
	moto *Client

	mu      sync.Mutex
	byGroup map[string]map[string]*target
	// checks is how long health checks take to notice a change, and delay is the deregistration delay.
	checks, delay time.Duration
}

type target struct {
	zone, port   string
	deregistered time.Time
	// state is what the health checks have concluded. Since changed, they have been passing or not.
	state   string
	passing bool
	changed time.Time
}

func (t *Targets) forget() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.byGroup, t.checks, t.delay = map[string]map[string]*target{}, Linger, Linger
}

// SetTimes says how long health checks take to notice a change, and how long a target drains, until the next Reset.
func (t *Targets) SetTimes(checks, delay time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.checks, t.delay = checks, delay
}

// Delay is the deregistration delay.
func (t *Targets) Delay() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.delay
}

// Check notes the results of one round of health checks, and returns the targets that get requests. Until the first, every target passes.
func (t *Targets) Check(arn string, passes func(id string) bool) (routed []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(t.byGroup[arn])) {
		each := t.byGroup[arn][id]
		if passing := passes(id); passing != each.passing {
			each.passing, each.changed = passing, time.Now()
		}
		if t.stateOf(each) == "healthy" {
			routed = append(routed, id)
		}
	}
	return routed
}

// stateOf is empty for a target that has finished draining.
func (t *Targets) stateOf(each *target) string {
	switch {
	case !each.deregistered.IsZero() && time.Since(each.deregistered) > t.delay:
		return ""
	case !each.deregistered.IsZero():
		return "draining"
	case time.Since(each.changed) < t.checks:
	case each.passing:
		each.state = "healthy"
	default:
		each.state = "unhealthy"
	}
	return each.state
}

func (t *Targets) register(arn, id, zone, port string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byGroup[arn] == nil {
		t.byGroup[arn] = map[string]*target{}
	}
	if known := t.byGroup[arn][id]; known == nil || !known.deregistered.IsZero() {
		t.byGroup[arn][id] = &target{zone: zone, port: port, state: "initial", passing: true, changed: time.Now()}
	}
}

func (t *Targets) deregister(arn, id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if known := t.byGroup[arn][id]; known != nil && known.deregistered.IsZero() {
		known.deregistered = time.Now()
	}
}

func (t *Targets) layer(call *Call, next Handler) Reply {
	arn := call.Form.Get("TargetGroupArn")
	switch call.Action {
	case "RegisterTargets":
		for i, id := range call.list("Targets.member.%d.Id") {
			field := fmt.Sprintf("Targets.member.%d.", i+1)
			t.register(arn, id, call.Form.Get(field+"AvailabilityZone"), call.Form.Get(field+"Port"))
		}
	case "DeregisterTargets":
		for _, id := range call.list("Targets.member.%d.Id") {
			t.deregister(arn, id)
		}
	case "DescribeTargetHealth":
		out, err := t.moto.ELBv2.DescribeTargetGroups(call.Request.Context(), &elbv2.DescribeTargetGroupsInput{TargetGroupArns: []string{arn}})
		if err != nil {
			return call.Fail(http.StatusBadRequest, "TargetGroupNotFound", "One or more target groups not found")
		}
		return call.Result("<TargetHealthDescriptions>" + t.describe(out.TargetGroups[0]) + "</TargetHealthDescriptions>")
	default:
		return next(call)
	}
	return call.Result("")
}

func (t *Targets) describe(group elbv2types.TargetGroup) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var members bytes.Buffer
	for id, each := range t.byGroup[*group.TargetGroupArn] {
		state, reason := t.stateOf(each), ""
		switch {
		case state == "":
			continue
		case state != "draining" && len(group.LoadBalancerArns) == 0:
			state = "unused"
		case state == "unhealthy":
			reason = "Health checks failed"
		}
		fmt.Fprintf(&members, "<member><Target><Id>%s</Id><Port>%s</Port><AvailabilityZone>%s</AvailabilityZone></Target>"+
			"<TargetHealth><State>%s</State><Description>%s</Description></TargetHealth></member>",
			id, cmp.Or(each.port, fmt.Sprint(aws.ToInt32(group.Port))), each.zone, state, reason)
	}
	return members.String()
}
