package rollout

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/health"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const (
	// format 1 was a batch of nodes, and carried no number.
	format    = 2
	keyPrefix = "node."
)

// Step is how far a node has come. It is stored before the step begins.
type Step string

// The steps. A node that is not surged skips the first, and only a surged or guarded one has the last.
const (
	stepSurge     Step = "surge"
	stepDrain     Step = "drain"
	stepRenew     Step = "renew"
	stepVerify    Step = "verify"
	stepTerminate Step = "terminate"
	// stepParked is a node that is back in service, whose gates pass, and that some run has yet to finish.
	stepParked Step = "parked"
)

// Record is one node in flight. It belongs to the cluster, not to a resource, and outlives both a killed run and the node.
type Record struct {
	Format int    `json:"format"`
	ID     string `json:"-"`
	Ref    `json:"node"`
	Method string `json:"method"`
	Pool   string `json:"pool,omitempty"`
	Zone   string `json:"zone,omitempty"`
	Step   Step   `json:"step"`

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
	// Probed is a digest of the checks that have run pods and passed, and of the node that they ran on.
	Probed string `json:"probed,omitempty"`
	// Baseline is the whole roll's.
	Baseline *Baseline `json:"baseline,omitempty"`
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

func (r Ref) name() string { return cmp.Or(r.Name, r.Machine) }

// Is reports the same machine or the same node.
func (r Ref) Is(other Ref) bool {
	return r.Machine != "" && r.Machine == other.Machine || r.UID != "" && r.UID == other.UID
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
	return r.Surge || r.Step == stepRenew || r.Step == stepVerify || r.Step == stepTerminate
}

// PastSurge reports whether a surged node's pods may have begun to move.
func (r Record) PastSurge() bool { return r.Surge && r.Step != stepSurge && r.Step != stepParked }

func (r Record) key() string { return keyPrefix + r.ID }

// newID differs each time that a node is begun, so an id that is left in accept_failure accepts no later failure.
func newID(node Ref, salt string) string {
	host, _, _ := strings.Cut(node.name(), ".")
	return fmt.Sprintf("%.63s-%.3x", host, sha256.Sum256([]byte(string(node.UID)+node.Machine+salt)))
}

// Watermark is the newest nodes at one moment. It uses only the API server's clock, which
// keeps whole seconds, and stays small however large the cluster is.
type Watermark struct {
	Time metav1.Time `json:"time"`
	UIDs []types.UID `json:"uids,omitempty"`
}

func watermarkOf(nodes []*corev1.Node) Watermark {
	var mark Watermark
	for _, node := range nodes {
		if mark.Time.Before(&node.CreationTimestamp) {
			mark = Watermark{Time: node.CreationTimestamp}
		}
		if mark.Time.Equal(&node.CreationTimestamp) {
			mark.UIDs = append(mark.UIDs, node.UID)
		}
	}
	return mark
}

// precedes reports a node that has joined since.
func (w Watermark) precedes(node *corev1.Node) bool {
	return !node.CreationTimestamp.Before(&w.Time) && !slices.Contains(w.UIDs, node.UID)
}

// MayClaim reports a node that has joined since the record's watermark, or that it has claimed already.
func (r Record) MayClaim(node *corev1.Node) bool {
	return (r.Since.precedes(node) || node.UID == r.Replacement.UID) && node.UID != r.UID &&
		node.DeletionTimestamp == nil && !kube.IsServerless(node) && !kube.IsHybrid(node)
}

// decode reads every record. One that it cannot read is a problem, unless accepted.
func decode(stored map[string]json.RawMessage, accepted []string) (records []Record, unreadable wait.Problems) {
	for _, key := range slices.Sorted(maps.Keys(stored)) {
		record := Record{ID: strings.TrimPrefix(key, keyPrefix)}
		err := json.Unmarshal(stored[key], &record)
		problem := wait.Problem{Code: "record_unreadable", Object: "Record " + record.ID + " in ConfigMap kube-system/" + RecordsName}
		switch {
		case record.Format > format:
			problem.Code, problem.Cause = "record_too_new", fmt.Sprintf("has format %d, and this release reads up to %d", record.Format, format)
			problem.Remedy = "Finish that roll with the release that began it, or a later one."
		case strings.HasPrefix(key, batchPrefix):
			var upgraded []Record
			if upgraded, err = fromBatch(key, stored[key]); err == nil {
				records = append(records, upgraded...)
				continue
			}
		case err == nil && record.Format == format && record.name() != "":
			records = append(records, record)
			continue
		}
		if problem.Cause == "" {
			problem.Cause = fmt.Sprintf("cannot be read: %v", cmp.Or(err, fmt.Errorf("it names no node or format")))
			problem.Remedy = acceptRemedy([]string{record.ID})
		}
		if !slices.Contains(accepted, record.ID) {
			unreadable = append(unreadable, problem)
		}
	}
	return records, unreadable
}

func acceptRemedy(ids []string) string {
	return fmt.Sprintf(`To go on regardless, set accept_failure = ["%s"], or KUBECYCLE_ACCEPT_FAILURE=%s.`,
		strings.Join(ids, `", "`), strings.Join(ids, ","))
}
