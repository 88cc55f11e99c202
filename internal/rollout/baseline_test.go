package rollout

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

func TestWhichRecordsMayHoldTheBaseline(t *testing.T) {
	for name, test := range map[string]struct {
		step     Step
		wasReady []types.UID
		want     bool
	}{
		"one in flight": {stepVerify, nil, true},
		"a parked one, beside a node that was never Ready": {stepParked, nil, false},
		"a parked one, beside a node that has gone down":   {stepParked, []types.UID{"down"}, true},
		"a parked one, once that node has been removed":    {stepParked, []types.UID{"removed"}, false},
	} {
		s := &state{nodes: []*corev1.Node{{ObjectMeta: metav1.ObjectMeta{UID: "down"}}}, wasReady: sets.New(test.wasReady...)}
		require.Equal(t, test.want, s.mayHoldBaseline(&renewal{Record: Record{Step: test.step}}), name)
	}
}
