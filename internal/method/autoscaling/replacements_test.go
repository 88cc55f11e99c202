package autoscaling

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
)

func TestAnOldNodeIsAReplacementOnlyIfItsInstanceWasWarm(t *testing.T) {
	old := &corev1.Node{ObjectMeta: metav1.ObjectMeta{UID: "old"}}
	p := pool{nodes: map[string]*corev1.Node{"i-warm": old, "i-serving": old}, described: []selection.Machine{{ID: "i-serving"}, {ID: "i-warm"}}}
	open := step.Open{Record: record.Record{Since: record.Watermark{Time: metav1.Now()}}}
	require.Empty(t, p.candidates(open, data{}))
	require.Equal(t, []selection.Node{{Node: old, Machine: selection.Machine{ID: "i-warm"}}}, p.candidates(open, data{Warm: []string{"i-warm"}}))
}
