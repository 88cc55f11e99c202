package sweep

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/smithy-go"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const stillBlocked = "Remove what is not the sweep's to delete, or raise the timeout if AWS is only slow, then run again."

// Run acts on the scope's findings, and repeats until a pass finds none. It returns those that it acted on.
func Run(ctx context.Context, client *cloud.Client, scope Scope) (Findings, error) {
	s := &sweeper{client: client, scope: scope, acted: map[string]bool{}}
	err := wait.Until(ctx, 0, s.pass)
	return s.done, err
}

type sweeper struct {
	client *cloud.Client
	scope  Scope

	mu    sync.Mutex
	acted map[string]bool
	done  Findings
}

func (s *sweeper) pass(ctx context.Context) (wait.Problems, error) {
	findings, err := Find(ctx, s.client, s.scope)
	findings = findings.Of(Everything)
	if len(findings) == 0 {
		return nil, err
	}
	var left wait.Problems
	for _, kind := range kinds {
		problems, err := wait.Gather(ctx, findings.Where(func(f Finding) bool { return f.Kind == kind }), s.settle)
		if err != nil {
			return nil, err
		}
		left = append(left, problems...)
	}
	if err := findings.Refusals().Err(); err != nil {
		return nil, err
	}
	if len(left) == 0 {
		left = wait.Problems{findings[0].problem("sweep_unfinished",
			"and "+wait.Count(len(findings)-1, "other")+" were still there, or had come back, at the last look",
			"Stop whatever recreates them, or raise the timeout, then run again.")}
	}
	return left, nil
}

func (s *sweeper) settle(ctx context.Context, f Finding) (wait.Problems, error) {
	if f.Verdict == Protected {
		return nil, nil
	}
	if len(f.waitsFor) > 0 {
		return wait.Problems{f.problem("sweep_waiting", "still waits for "+wait.Names(f.waitsFor), stillBlocked)}, nil
	}
	switch err := act(ctx, s.client, f, nil); {
	case isNotFound(err):
		return nil, nil
	case refusedForNow(err) != "":
		return wait.Problems{f.problem("still_in_use", "is still in use: "+refusedForNow(err), stillBlocked)}, nil
	case err != nil:
		return nil, f.failure(err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.acted[f.ID] {
		s.acted[f.ID], s.done = true, append(s.done, f)
	}
	return nil, nil
}

func (f Finding) failure(err error) error { return fmt.Errorf("%s: %w", Findings{f}.Lines()[0], err) }

// refusedForNow returns AWS's reason. For an attached interface EC2 has no code of its own, only the text.
func refusedForNow(err error) string {
	refusal, ok := errors.AsType[smithy.APIError](err)
	if ok && (cloud.HasCode(err, "DependencyViolation", "ResourceInUse", "InvalidNetworkInterface.InUse", "IncorrectState") ||
		refusal.ErrorCode() == "InvalidParameterValue" && strings.Contains(refusal.ErrorMessage(), "in use")) {
		return refusal.ErrorCode() + ": " + refusal.ErrorMessage()
	}
	return ""
}

// Rehearse asks EC2 whether each kind of change would be permitted. Load balancing has no dry run.
func Rehearse(ctx context.Context, client *cloud.Client, findings Findings) error {
	tried := map[string]bool{}
	for _, f := range findings {
		change := string(f.Kind) + string(f.Verdict)
		if tried[change] || f.Verdict != Delete && f.Verdict != DeleteOnTermination || f.Kind == LoadBalancer || f.Kind == ClassicLoadBalancer || f.Kind == TargetGroup {
			continue
		}
		tried[change] = true
		if err := act(ctx, client, f, aws.Bool(true)); wait.DeniedByAWS(err) {
			return f.failure(err)
		}
	}
	return nil
}

func act(ctx context.Context, client *cloud.Client, f Finding, dryRun *bool) error {
	var err error
	switch {
	case f.Verdict == DeleteOnTermination:
		_, err = client.EC2.ModifyNetworkInterfaceAttribute(ctx, &ec2.ModifyNetworkInterfaceAttributeInput{
			NetworkInterfaceId: &f.ID, DryRun: dryRun,
			Attachment: &ec2types.NetworkInterfaceAttachmentChanges{AttachmentId: &f.Attachment.ID, DeleteOnTermination: aws.Bool(true)},
		})
	case f.Kind == Interface:
		_, err = client.EC2.DeleteNetworkInterface(ctx, &ec2.DeleteNetworkInterfaceInput{NetworkInterfaceId: &f.ID, DryRun: dryRun})
	case f.Kind == Instance: // one a call, since one bad id fails a whole batch
		_, err = client.EC2.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{f.ID}, DryRun: dryRun})
	case f.Kind == LoadBalancer:
		_, err = client.ELBv2.DeleteLoadBalancer(ctx, &elbv2.DeleteLoadBalancerInput{LoadBalancerArn: &f.ID})
	case f.Kind == ClassicLoadBalancer:
		_, err = client.ELB.DeleteLoadBalancer(ctx, &elb.DeleteLoadBalancerInput{LoadBalancerName: &f.ID})
	case f.Kind == TargetGroup:
		_, err = client.ELBv2.DeleteTargetGroup(ctx, &elbv2.DeleteTargetGroupInput{TargetGroupArn: &f.ID})
	case f.Kind == Rule && f.Egress:
		_, err = client.EC2.RevokeSecurityGroupEgress(ctx, &ec2.RevokeSecurityGroupEgressInput{GroupId: &f.Parent, SecurityGroupRuleIds: []string{f.ID}, DryRun: dryRun})
	case f.Kind == Rule:
		_, err = client.EC2.RevokeSecurityGroupIngress(ctx, &ec2.RevokeSecurityGroupIngressInput{GroupId: &f.Parent, SecurityGroupRuleIds: []string{f.ID}, DryRun: dryRun})
	case f.Kind == SecurityGroup:
		_, err = client.EC2.DeleteSecurityGroup(ctx, &ec2.DeleteSecurityGroupInput{GroupId: &f.ID, DryRun: dryRun})
	}
	return err
}
