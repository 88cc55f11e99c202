package history

import (
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
)

// MostImages is how many a run notes.
const MostImages = 200

// Image is what some nodes of a pool run, as far as the criteria of a roll can tell.
type Image struct {
	Pool    string `json:"pool,omitempty"`
	Kubelet string `json:"kubelet,omitempty"`
	Runtime string `json:"runtime,omitempty"`
	OS      string `json:"os,omitempty"`
	// Group is the one that has launched them, and Drifted means that it would no longer have done so in the same way.
	Group   string        `json:"group,omitempty"`
	Launch  record.Launch `json:"launch,omitzero"`
	Drifted bool          `json:"drifted,omitempty"`
	// Revisions gives those of their DaemonSet pods, and Labels the values of the keys in matching. Each is empty where a node has none.
	Revisions map[string]string `json:"revisions,omitempty"`
	Labels    map[string]string `json:"labels,omitempty"`
}

// Is compares what both know, since the runs that noted them may have had different criteria.
func (i Image) Is(other Image) bool {
	a, b := i.Launch, other.Launch
	return i.Pool == other.Pool && i.Kubelet == other.Kubelet && i.Runtime == other.Runtime && i.OS == other.OS &&
		agree(a.TemplateName, b.TemplateName) && agree(a.Version, b.Version) && agree(a.Image, b.Image) &&
		agreeOnSharedKeys(i.Revisions, other.Revisions) && agreeOnSharedKeys(i.Labels, other.Labels)
}

func agree(a, b string) bool { return a == "" || b == "" || a == b }

func agreeOnSharedKeys(a, b map[string]string) bool {
	for key := range a {
		if value, shared := b[key]; shared && value != a[key] {
			return false
		}
	}
	return true
}
