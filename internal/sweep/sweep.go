// Package sweep decides what in a VPC is a cluster's, and deletes it. It is the only
// ownership code: a scan, a pure classification that gives a verdict and its evidence, and
// an apply. Guards, the sweep and the data source differ only in their Scope.
package sweep

import (
	"context"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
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
	// NodeClasses are the instance profiles and launch templates that Karpenter made for those.
	NodeClasses
	// Volumes are those of PersistentVolumes.
	Volumes

	Everything = ^Part(0)
)

// Scope is which cluster to look for, where, and how much of it.
type Scope struct {
	Cluster string
	// ExtraNames are what controllers called the cluster instead.
	ExtraNames []string
	VPC        string
	// SecurityGroups are the cluster's own, beside those that its tags name. They are never deleted.
	SecurityGroups []string
	// SharedBalancers are the names and ARNs of load balancers that may go although they serve another cluster too.
	SharedBalancers []string

	// Nodes are the instances that the cluster itself names as its nodes.
	Nodes []string
	// Hybrid means that the cluster has nodes outside AWS, whose pods may be targets.
	Hybrid bool
	// Volumes is what the cluster itself says of EBS volumes, by id.
	Volumes map[string]PersistentVolume

	Parts Part
	// Only, when it is not nil, narrows the scope to these instances and their interfaces.
	Only []string
	// OrphansOnly narrows it to what a running cluster cannot miss: interfaces whose instance is gone.
	OrphansOnly bool
	// AwaitBranches waits for the branch interfaces of pods that have left to be released.
	AwaitBranches bool
}

// Find reads, and changes nothing. A call that is denied or breaks off is an error, never a short result.
func Find(ctx context.Context, client *cloud.Client, scope Scope) (Findings, error) {
	inventory, err := scan(ctx, client, scope)
	if err != nil {
		return nil, err
	}
	return Classify(inventory, scope), nil
}
