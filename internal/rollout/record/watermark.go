package record

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Watermark is the newest nodes at one moment. It uses only the API server's clock, which
// keeps whole seconds, and stays small however large the cluster is.
type Watermark struct {
	Time metav1.Time `json:"time"`
	UIDs []types.UID `json:"uids,omitempty"`
}

// WatermarkOf is that of a cluster with these nodes.
func WatermarkOf(nodes []*corev1.Node) Watermark {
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

// Precedes reports a node that has joined since.
func (w Watermark) Precedes(node *corev1.Node) bool {
	return !node.CreationTimestamp.Before(&w.Time) && !slices.Contains(w.UIDs, node.UID)
}

// Merge returns the later of two watermarks, or both of the same second.
func (w Watermark) Merge(other Watermark) Watermark {
	switch {
	case w.Time.Before(&other.Time):
		return other
	case w.Time.Equal(&other.Time):
		missing := slices.DeleteFunc(slices.Clone(other.UIDs), func(uid types.UID) bool { return slices.Contains(w.UIDs, uid) })
		w.UIDs = slices.Concat(w.UIDs, missing)
	}
	return w
}
