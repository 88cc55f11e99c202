// Package teardown empties an EKS cluster, or one of its node groups, in the order that lets
// Terraform delete it. Progress lives in the cluster, so a run can be killed, run again or undone.
package teardown

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/check"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/sweep"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/vpccni"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const (
	// RecordsName is the ConfigMap in kube-system that holds the guards' records.
	RecordsName = "kubecycle-teardown"
	// DefaultControllerTimeout is how long a controller gets to clean up after itself.
	DefaultControllerTimeout = 5 * time.Minute
	// Outage is how long an API server must be away before a teardown goes on without it.
	Outage = 10 * time.Second
)

// Target is the EKS cluster that a guard stands in.
type Target struct {
	Name  string
	VPC   string
	Cloud *cloud.Client
	// Kube is nil when the API server does not let the provider in; Unreachable then says why.
	Kube        *kube.Client
	Unreachable error
	// AllowAWSOnly lets a teardown go on without the API server of a cluster that lives.
	AllowAWSOnly bool
	// Expiring is set when Kube's token may not outlast a teardown.
	Expiring wait.Problems
	// WithLease and Signals are set with Kube.
	WithLease kube.Locker
	Signals   check.Signals
	// AcceptFailures holds the ids of the open records that the run is to close.
	AcceptFailures []string
	// ExtraNames are what controllers called the cluster instead.
	ExtraNames []string
	// Guard is the id of the guard that acts.
	Guard string
	// ControllerTimeout bounds each wait for a controller in the cluster.
	ControllerTimeout time.Duration
	Progress          func(string)
}

// Preview is what a teardown would do, as things are now.
type Preview struct {
	// Work has one line for each change.
	Work []string
	// Blockers stop the teardown before its first change.
	Blockers wait.Problems
	// Protections do so too, and fail its plan: AWS would refuse to delete what has been emptied.
	Protections wait.Problems
	// Cautions may hold it up, or Terraform after it.
	Cautions wait.Problems
	// These are as in a forecast. Unplaced says little while the group that is to take the pods does not exist yet.
	Unplaced, Downtime, DataLoss, Notices wait.Problems
	// Unwell is what is broken already.
	Unwell wait.Problems
	// Kept has a line for each thing of the cluster's that outlives it, and Occupants for each owner of something else in the VPC.
	Kept, Occupants []string
	// Scope is what the cluster says of itself.
	Scope sweep.Scope

	findings sweep.Findings
}

type record struct {
	// Holder is the guard that stands for a step or a group. Any other has been superseded.
	Holder string     `json:"holder,omitempty"`
	Group  *GroupName `json:"group,omitempty"`
	// Created tells a group from an earlier one of its name. Release 0.1.0 wrote none.
	Created time.Time `json:"created,omitzero"`
	// Versions are what a guard said that the group runs.
	Versions map[string]string     `json:"versions,omitempty"`
	State    string                `json:"state,omitempty"`
	Addon    *vpccni.AddonSettings `json:"addon,omitempty"`
}

func (t Target) records() kube.Records[record] {
	return kube.Records[record]{Client: t.Kube, Name: RecordsName}
}

func (t Target) holds(held record) bool { return held.Holder == "" || held.Holder == t.Guard }

func (t Target) report(ctx context.Context, message string) {
	t.Progress(message)
	about := corev1.ObjectReference{APIVersion: "v1", Kind: "ConfigMap", Namespace: metav1.NamespaceSystem, Name: RecordsName}
	t.Kube.Event(ctx, about, corev1.EventTypeNormal, "Teardown", message)
}

// nodes is empty when the API server is unreachable.
func (t Target) nodes(ctx context.Context, keep func(*corev1.Node) bool) ([]*corev1.Node, error) {
	if t.Kube == nil {
		return nil, nil
	}
	nodes, err := t.Kube.Nodes(ctx, labels.Everything())
	return slices.DeleteFunc(nodes, func(node *corev1.Node) bool { return !keep(node) }), err
}

func namesOf(nodes []*corev1.Node) []string {
	var names []string
	for _, node := range nodes {
		names = append(names, node.Name)
	}
	return names
}

func (t Target) scope(parts sweep.Part, nodes []*corev1.Node) sweep.Scope {
	scope := sweep.Scope{Cluster: t.Name, ExtraNames: t.ExtraNames, VPC: t.VPC, Parts: parts}
	for _, node := range nodes {
		scope.Hybrid = scope.Hybrid || kube.IsHybrid(node)
		if id := cloud.InstanceID(node.Spec.ProviderID); id != "" {
			scope.Nodes = append(scope.Nodes, id)
		}
	}
	return scope
}

// sweepAWhile returns what is still there when the controllers' time is up.
func (t Target) sweepAWhile(ctx context.Context, scope sweep.Scope) (sweep.Findings, error) {
	limited, cancel := context.WithTimeout(ctx, t.ControllerTimeout)
	defer cancel()
	if _, err := sweep.Run(limited, t.Cloud, scope); err == nil || limited.Err() == nil || ctx.Err() != nil {
		return nil, err
	}
	left, err := sweep.Find(ctx, t.Cloud, scope)
	return left.Of(sweep.Everything), err
}

// sweepInterfaces gives branch interfaces time to be released, which they never are while their pod stays.
func (t Target) sweepInterfaces(ctx context.Context, scope sweep.Scope) error {
	patient := scope
	patient.AwaitBranches = true
	left, err := t.sweepAWhile(ctx, patient)
	if err == nil && len(left) > 0 {
		_, err = sweep.Run(ctx, t.Cloud, scope)
	}
	return err
}
