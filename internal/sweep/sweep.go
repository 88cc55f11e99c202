// Package sweep decides what in a VPC is a cluster's, and deletes it. It is the only
// ownership code: a scan, a pure classification that gives a verdict and its evidence, and
// an apply. Guards, the sweep and the data source differ only in their Scope.
package sweep

import (
	"context"
	"strings"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Part is a set of the things that a cluster leaves behind.
type Part uint

// The parts.
const (
	// Interfaces are those of the VPC CNI, the VPC resource controller and Cilium.
	Interfaces Part = 1 << iota
	// LoadBalancers include their target groups and security groups, and the rules that refer to those.
	LoadBalancers
	KarpenterInstances
	// SurgeInstances are those that a rollout detached from their group and never terminated.
	SurgeInstances
	// ClusterGroup is the security group that EKS made, and the rules that refer to it.
	ClusterGroup

	Everything = Interfaces | LoadBalancers | KarpenterInstances | SurgeInstances | ClusterGroup
)

// Scope is which cluster to look for, where, and how much of it.
type Scope struct {
	Cluster string
	// ExtraNames are what controllers called the cluster instead.
	ExtraNames []string
	VPC        string
	// SecurityGroups are the cluster's own, beside those that its tags name. They are never deleted.
	SecurityGroups []string
	// Nodes are the instances that the cluster itself names as its nodes.
	Nodes []string

	Parts Part
	// Only, when it is not nil, narrows the scope to these instances and their interfaces.
	Only []string
	// OrphansOnly narrows it to what a running cluster cannot miss: interfaces whose instance is gone.
	OrphansOnly bool
	// AwaitBranches waits for the branch interfaces of pods that have left to be released.
	AwaitBranches bool
}

// Kind is the type of a resource.
type Kind string

// The kinds.
const (
	Instance            Kind = "instance"
	LoadBalancer        Kind = "load balancer"
	ClassicLoadBalancer Kind = "classic load balancer"
	Interface           Kind = "network interface"
	TargetGroup         Kind = "target group"
	Rule                Kind = "security group rule"
	SecurityGroup       Kind = "security group"
)

// kinds is in the order of deletion.
var kinds = []Kind{Interface, Instance, LoadBalancer, ClassicLoadBalancer, TargetGroup, Rule, SecurityGroup}

// Resource is what a scan learns of one thing in AWS.
type Resource struct {
	Kind        Kind
	ID          string
	Name        string
	Description string
	VPC         string
	Tags        map[string]string
	// Groups are the security groups that it uses.
	Groups []string
	// State is an instance's state or an interface's status.
	State string
	// Manager says who else manages it: an AWS service, an Auto Scaling group or another account.
	Manager string
	// Protection says what keeps a load balancer from being deleted.
	Protection string

	// Attachment is an interface's.
	Attachment Attachment
	// Balancers are those that forward to a target group.
	Balancers []string
	// Parent is the group that holds a rule, and RefersTo the group that the rule names.
	Parent, RefersTo string
	Egress           bool
}

// Attachment ties an interface to an instance.
type Attachment struct {
	ID, Instance        string
	Primary             bool
	DeleteOnTermination bool
}

func (r Resource) String() string {
	switch {
	case r.Kind == Rule:
		return string(r.Kind) + " " + r.ID + " of " + r.Parent
	case r.Kind == Interface && r.Description != "":
		return string(r.Kind) + " " + r.ID + " (" + r.Description + ")"
	case r.Kind == SecurityGroup:
		return string(r.Kind) + " " + r.ID + " (" + r.Name + ")"
	case r.Name != "":
		return string(r.Kind) + " " + r.Name
	}
	return string(r.Kind) + " " + r.ID
}

func (r Resource) problem(code wait.Code, cause, remedy string) wait.Problem {
	name := r.String()
	return wait.Problem{Code: code, Object: strings.ToUpper(name[:1]) + name[1:], Cause: cause, Remedy: remedy}
}

// Inventory is one scan.
type Inventory struct {
	// Resources are the VPC's, and the instances that its interfaces name, wherever and in whatever state.
	Resources []Resource
	// ClusterExists is scanned only for the ClusterGroup.
	ClusterExists bool
}

// Find reads, and changes nothing. A call that is denied or breaks off is an error, never a short result.
func Find(ctx context.Context, client *cloud.Client, scope Scope) (Findings, error) {
	inventory, err := scan(ctx, client, scope)
	if err != nil {
		return nil, err
	}
	return Classify(inventory, scope), nil
}
