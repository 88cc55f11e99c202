package record

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

func TestRecordsThatCannotBeReadAreNamed(t *testing.T) {
	stored := Stored{
		"node.a-000001": []byte(`{"format":2,"node":{"name":"a"},"step":"drain","unknownField":1}`),
		"node.b-000002": []byte(`{"format":3,"node":"in another shape"}`),
		"node.c-000003": []byte(`{"format":2,"st`),
		"batch-0000aa":  []byte(`{}`),
	}
	records, problems := stored.Decode(nil)
	require.Equal(t, "a-000001", records[0].ID)
	require.Len(t, records, 1)
	require.Equal(t, []wait.Code{"record_unreadable", "record_too_new", "record_unreadable"},
		[]wait.Code{problems[0].Code, problems[1].Code, problems[2].Code})
	_, problems = stored.Decode([]string{"b-000002", "c-000003", "batch-0000aa"})
	require.Empty(t, problems)
}

func TestMergedWatermarksHideWhatEitherHid(t *testing.T) {
	joined := func(uid types.UID, second int64) *corev1.Node {
		return &corev1.Node{ObjectMeta: metav1.ObjectMeta{UID: uid, CreationTimestamp: metav1.Unix(second, 0)}}
	}
	nodes := []*corev1.Node{joined("a", 1), joined("b", 2), joined("c", 2)}
	for _, first := range nodes {
		for _, second := range nodes {
			merged := WatermarkOf([]*corev1.Node{first}).Merge(WatermarkOf([]*corev1.Node{second}))
			require.False(t, merged.Precedes(first) || merged.Precedes(second))
			require.True(t, merged.Precedes(joined("d", 2)))
		}
	}
}
