package autoscaling

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
)

func TestAnOldNodeIsAReplacementOnlyIfItsInstanceWasWarm(t *testing.T) {
	old := &corev1.Node{ObjectMeta: metav1.ObjectMeta{UID: "old"}}
	p := pool{nodes: map[string]*corev1.Node{"i-warm": old, "i-serving": old}, described: []rollout.Machine{{ID: "i-serving"}, {ID: "i-warm"}}}
	record := rollout.Open{Record: rollout.Record{Since: rollout.Watermark{Time: metav1.Now()}}}
	require.Empty(t, p.candidates(record, data{}))
	require.Equal(t, []rollout.Node{{Node: old, Machine: rollout.Machine{ID: "i-warm"}}}, p.candidates(record, data{Warm: []string{"i-warm"}}))
}
