package rollout

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/uuid"
)

func TestTheLargestBatchLeavesMostOfItsConfigMapToWorkloads(t *testing.T) {
	const size = 5000
	r := &roll{
		Survey:  &Survey{Rollout: &Rollout{Options: Options{Method: External, MaxUnavailable: new(intstr.FromString("100%"))}}},
		planned: sets.New[types.UID](), poolSizes: map[string]int{"": size}, proven: map[string]bool{"": true},
	}
	for i := range size {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("ip-10-0-0-%d.eu-west-1.compute.internal", i), UID: uuid.NewUUID()}}
		r.Outdated = append(r.Outdated, Node{Node: node})
		r.planned.Insert(node.UID)
	}
	stored, err := json.Marshal(r.newBatch(r.nextBatch()))
	require.NoError(t, err)
	require.Less(t, len(stored), corev1.MaxSecretSize/20)
}
