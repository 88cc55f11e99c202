package rollout

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const (
	marker      = drain.Marker("kubecycle.io/rollout-marks")
	journalName = "kubecycle-rollout"
	// largestBatch keeps a batch and its workloads within the 1 MiB of a ConfigMap.
	largestBatch = 200
)

// batch is the nodes being renewed together. It is stored before the first of them is
// touched and removed after the last gate, so it outlives both a killed run and the nodes.
type batch struct {
	Owner   string   `json:"owner"`
	Method  string   `json:"method"`
	Pool    string   `json:"pool,omitempty"`
	Members []member `json:"members"`
	// Since tells the nodes that joined after the batch began.
	Since watermark `json:"since"`
	// Nodeless holds the group's instances that had no node then, and so are no replacements.
	Nodeless  []string        `json:"nodeless,omitempty"`
	Workloads drain.Workloads `json:"workloads,omitempty"`
	// Drained means that the pods have been moved once, so that their recovery can be checked.
	Drained bool `json:"drained,omitempty"`
	// Failure is why a gate stopped the batch, and Suspects the replacements that it was judging.
	Failure  string   `json:"failure,omitempty"`
	Suspects []member `json:"suspects,omitempty"`
}

type member struct {
	kube.NodeRef
	Instance string `json:"instance,omitempty"`
	// Surge means that its replacement comes before its drain, and its end after the last gate.
	Surge bool `json:"surge,omitempty"`
	// Ending is set before the machine is ended. From then on the node is never uncordoned.
	Ending bool `json:"ending,omitempty"`
	// Unfit marks a node that was renewed in place and is not healthy. It stays cordoned, to keep pods off it.
	Unfit bool `json:"unfit,omitempty"`
	// Discarded marks a failed replacement that is being replaced in its turn.
	Discarded bool `json:"discarded,omitempty"`
}

// name falls back on the instance, which may never have become a node.
func (m member) name() string { return cmp.Or(m.Name, m.Instance) }

// watermark is the newest nodes at one moment. It uses only the API server's clock, which
// keeps whole seconds, and stays small however large the cluster is.
type watermark struct {
	Time metav1.Time `json:"time"`
	UIDs []types.UID `json:"uids,omitempty"`
}

func watermarkOf(nodes []Node) watermark {
	var mark watermark
	for _, node := range nodes {
		if mark.Time.Before(&node.CreationTimestamp) {
			mark = watermark{Time: node.CreationTimestamp}
		}
		if mark.Time.Equal(&node.CreationTimestamp) {
			mark.UIDs = append(mark.UIDs, node.UID)
		}
	}
	return mark
}

func (w watermark) precedes(node metav1.Object) bool {
	created := node.GetCreationTimestamp()
	return !created.Before(&w.Time) && !slices.Contains(w.UIDs, node.GetUID())
}

func (b *batch) key() string {
	sum := sha256.Sum256([]byte(b.Owner + "\n" + b.Pool))
	return "batch-" + hex.EncodeToString(sum[:6])
}

func (b *batch) where(keep func(member) bool) []member {
	return slices.DeleteFunc(slices.Clone(b.Members), func(m member) bool { return !keep(m) })
}

// originals leaves out the discarded replacements.
func (b *batch) originals() []member { return b.where(func(m member) bool { return !m.Discarded }) }

func (b *batch) names() string { return wait.Names(namesOf(b.originals())) }

func namesOf(members []member) []string {
	names := make([]string, len(members))
	for i, m := range members {
		names[i] = m.Name
	}
	return names
}

func (r *Rollout) journal() kube.Records[*batch] {
	return kube.Records[*batch]{Client: r.Kube, Name: journalName}
}

func (r *Rollout) save(ctx context.Context, b *batch) error { return r.journal().Save(ctx, b.key(), b) }

func (s *Survey) newBatch(nodes []Node, surge int) *batch {
	b := &batch{Owner: s.owner(), Method: s.Method.String(), Pool: s.Method.pool(nodes[0]), Since: watermarkOf(s.all)}
	for i, node := range nodes {
		b.Members = append(b.Members, member{NodeRef: kube.RefTo(node), Instance: node.Instance.ID, Surge: s.Method == AutoScaling && (i < surge || node.Detached)})
	}
	if s.Method == AutoScaling {
		registered := s.registered()
		for _, instance := range s.group(b.Pool).Instances {
			if !registered[instance.ID] {
				b.Nodeless = append(b.Nodeless, instance.ID)
			}
		}
	}
	return b
}

// registered holds the instances that had a node when the survey was taken.
func (s *Survey) registered() map[string]bool {
	ids := make(map[string]bool, len(s.all))
	for _, node := range s.all {
		ids[cloud.InstanceID(node.Spec.ProviderID)] = true
	}
	return ids
}
