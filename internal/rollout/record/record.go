// Package record is the stored form of a node in flight. Every release reads what an earlier one has stored.
package record

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/balancer"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const (
	// ConfigMap is the one in kube-system that holds the open records.
	ConfigMap = "kubecycle-rollout"
	// Format 1 was a batch of nodes, and carried no number.
	Format    = 2
	keyPrefix = "node."
)

// Stage is how far a node has come. It is stored before the first of its steps runs.
type Stage string

// The stages. Renew changes or terminates a node before its replacement is verified, and Terminate afterwards.
const (
	Surge     Stage = "surge"
	Drain     Stage = "drain"
	Renew     Stage = "renew"
	Verify    Stage = "verify"
	Terminate Stage = "terminate"
	// Parked is a node that is back in service, whose gates pass, and that some run has yet to finish.
	Parked Stage = "parked"
)

// Record is one node in flight. It belongs to the cluster, not to a resource, and outlives both a killed run and the node.
type Record struct {
	Format int    `json:"format"`
	ID     string `json:"-"`
	Ref    `json:"node"`
	Method string `json:"method"`
	Pool   string `json:"pool,omitempty"`
	Zone   string `json:"zone,omitempty"`
	// Stage is empty until the record is first stored.
	Stage Stage `json:"step"`

	// Surge means that its replacement comes before its drain, and its end after the last gate.
	Surge bool `json:"surge,omitempty"`
	// InPlace means that the node itself may have been changed, so it must pass the gates before it is uncordoned.
	// Renewed means that the change was seen.
	InPlace bool       `json:"inPlace,omitempty"`
	Renewed bool       `json:"renewed,omitempty"`
	Command CommandRun `json:"command,omitzero"`
	// Boot tells whether such a node has rebooted since it was begun.
	Boot gate.Boot `json:"boot,omitzero"`
	// Repairs is the record whose failed replacement this node is. That record judges whatever follows it.
	Repairs string `json:"repairs,omitempty"`
	// Shrinks means that nothing is to follow it: its pool was grown for a node that is up to date again.
	Shrinks bool `json:"shrinks,omitempty"`

	// Since tells the nodes that may be its replacement, and Replacement is the one that it has claimed.
	Since       Watermark `json:"since"`
	Replacement Ref       `json:"replacement,omitzero"`

	// Gates and Demands, which holds criteria by name, are what any run must see pass.
	Gates     []gate.Definition `json:"gates,omitempty"`
	Demands   map[string]string `json:"demands,omitempty"`
	Workloads []drain.Workload  `json:"workloads,omitempty"`
	Failure   Failure           `json:"failure,omitzero"`
	// FailedUnder is a digest of the launch template and DaemonSets that a replacement failed with.
	FailedUnder string `json:"failedUnder,omitempty"`
	// Daemons were Ready on the node when it was begun, and must be on the one that serves in the end.
	Daemons health.ReadyDaemons `json:"daemons,omitempty"`
	// Before is what else that node was like.
	Before health.Before `json:"before,omitzero"`
	// Targets says in which load balancers it was healthy.
	Targets balancer.Baseline `json:"targets,omitempty"`
	// Displaced are the workloads that failed on the node that serves in the end, and were moved off it.
	Displaced []gate.Displaced `json:"displaced,omitempty"`
	// Probed is a digest of the checks that have run pods and passed, and of the node that they ran on.
	Probed string `json:"probed,omitempty"`
	// Baseline is the whole roll's.
	Baseline *Baseline `json:"baseline,omitempty"`
	// RolledBack means that a rollback has opened it, or has taken it over from the roll that failed.
	RolledBack bool `json:"rolledBack,omitempty"`
	// Unspecified marks a record from format 1, which had no gates, until a run that covers it has added its own.
	Unspecified bool `json:"unspecified,omitempty"`

	// Data is the method's own.
	Data json.RawMessage `json:"data,omitempty"`
}

// Ref names a node, its machine, or both. A machine may never have become a node.
type Ref struct {
	kube.NodeRef
	Machine string `json:"machine,omitempty"`
}

// String is the node's name, or else the machine's id.
func (r Ref) String() string { return cmp.Or(r.Name, r.Machine) }

// Is reports the same machine or the same node.
func (r Ref) Is(other Ref) bool {
	return r.Machine != "" && r.Machine == other.Machine || r.UID != "" && r.UID == other.UID
}

// Launch is what a machine was launched from. Image is empty unless a roll has asked for it.
type Launch struct {
	TemplateID   string `json:"templateID,omitempty"`
	TemplateName string `json:"templateName,omitempty"`
	Version      string `json:"version,omitempty"`
	InstanceType string `json:"instanceType,omitempty"`
	Image        string `json:"image,omitempty"`
}

// Failure is why a run stopped at a node. An interrupt is none.
type Failure struct {
	// Gate is empty when a step failed, and no gate.
	Gate  string    `json:"gate,omitempty"`
	Code  wait.Code `json:"code"`
	Cause string    `json:"cause"`
}

// Leaving reports whether the machine has been, or is about to be, taken out of its pool.
func (r Record) Leaving() bool {
	return r.Surge || r.Stage == Renew || r.Stage == Verify || r.Stage == Terminate
}

// PastSurge reports whether a surged node's pods may have begun to move.
func (r Record) PastSurge() bool { return r.Surge && r.Stage != Surge && r.Stage != Parked }

// OnlyItsSurge is the record with no failure, and none of the gates that it has stored.
func (r Record) OnlyItsSurge() Record {
	return Record{
		Format: r.Format, ID: r.ID, Ref: r.Ref, Method: r.Method, Pool: r.Pool, Zone: r.Zone, Stage: Parked,
		Surge: r.Surge, Since: r.Since, Replacement: r.Replacement, RolledBack: r.RolledBack, Data: r.Data,
	}
}

// Key is the record's in the ConfigMap.
func (r Record) Key() string { return keyPrefix + r.ID }

// NewID differs each time that a node is begun, so an id that is left in accept_failure accepts no later failure.
func NewID(node Ref, salt string) string {
	host, _, _ := strings.Cut(node.String(), ".")
	return fmt.Sprintf("%.63s-%.3x", host, sha256.Sum256([]byte(string(node.UID)+node.Machine+salt)))
}

// MayClaim reports a node that has joined since the record's watermark, or that it has claimed already.
func (r Record) MayClaim(node *corev1.Node) bool {
	return (r.Since.Precedes(node) || node.UID == r.Replacement.UID) && node.UID != r.UID &&
		node.DeletionTimestamp == nil && !kube.IsServerless(node) && !kube.IsHybrid(node)
}

// CommandRun is stored before a command starts on a record's host.
type CommandRun struct {
	// Criteria is a digest of those that called for the command, and Digest one of the command.
	Criteria string `json:"criteria"`
	Digest   string `json:"digest"`
	// Selector is that roll's. It goes on selecting the node, whatever labels the command has set.
	Selector string `json:"selector,omitempty"`
	// Unconfirmed means that it has not been seen to succeed.
	Unconfirmed bool `json:"unconfirmed,omitempty"`
}

// Baseline is what was broken before a roll began, and so is none of its doing. One of the open records holds it, so
// that a retry does not take the roll's own damage for that.
type Baseline struct {
	// Nodes tells those that had joined. NeverReady holds a digest of each of them that no run has seen Ready.
	Nodes      Watermark `json:"nodes"`
	NeverReady []string  `json:"neverReady,omitempty"`
	// Crashing is as health.Crashing gives it. It is nil until a run with a soak has looked.
	Crashing []string `json:"crashing,omitzero"`
}

// AddGates never removes a gate. A check under the same name is a correction, and takes the stored one's place.
func (r *Record) AddGates(definitions []gate.Definition) {
	for _, definition := range definitions {
		if !slices.Contains(r.Gates, definition) {
			r.Gates = slices.DeleteFunc(slices.Clone(r.Gates), definition.IsSameCheck)
			r.Gates = append(r.Gates, definition)
		}
	}
}
