package rollout

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
)

func TestARollMarksItsQueueBitByBitAndAGuardAllAtOnce(t *testing.T) {
	r := &run{roll: &step.Roll{Procedure: step.NewProcedure("roll", step.Drain(), step.VerifyNode())}}
	for i := range 100 {
		meta := metav1.ObjectMeta{Name: fmt.Sprint(i), UID: types.UID(fmt.Sprint(i))}
		r.queue = append(r.queue, selection.Node{Node: &corev1.Node{ObjectMeta: meta}})
	}
	r.marked = sets.New[types.UID]("0")
	require.Len(t, r.nextToMark(), marksPerPass)
	require.Equal(t, "1", r.nextToMark()[0].Name)

	r.roll.Procedure = step.NewProcedure("guard", step.Drain())
	require.Len(t, r.nextToMark(), 99)
}
