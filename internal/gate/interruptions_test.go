package gate

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// lookAt has a pod for each word. Its letter is the revision, and its digit tells it from the others. A mark says that it is not
// Ready (-), or has become so again (+).
func lookAt(words string) (pods []*corev1.Pod) {
	for word := range strings.FieldsSeq(words) {
		ready := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue}
		switch word[2:] {
		case "-":
			ready.Status = corev1.ConditionFalse
		case "+":
			ready.LastTransitionTime = metav1.NewTime(time.Unix(1, 0))
		}
		owners := []metav1.OwnerReference{{UID: types.UID(word[:1]), Controller: new(true)}}
		pods = append(pods, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: word[:2], UID: types.UID(word[:2]), OwnerReferences: owners},
			Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{ready}},
		})
	}
	return pods
}

func TestWhichPodsAreInterrupted(t *testing.T) {
	for name, test := range map[string]struct{ looks, want string }{
		"a pod starts and stays Ready":    {"a1- | a1 | a1", ""},
		"its probe fails":                 {"a1 | a1- | a1- | a1+", "a1"},
		"and passes again before a look":  {"a1 | a1+", "a1"},
		"it is ended and made again":      {"a1 a2 | a2 | a2 a3-", "a1"},
		"both between two looks":          {"a1 | a2", "a1"},
		"a deploy replaces it":            {"a1 | a1 b1- | b1", ""},
		"its workload grows, and shrinks": {"a1 | a1 a2 | a1", ""},
	} {
		t.Run(name, func(t *testing.T) {
			var watch interruptions
			var found []string
			for look := range strings.SplitSeq(test.looks, "|") {
				for _, interruption := range watch.look(lookAt(look)) {
					found = append(found, interruption.pod.Name)
				}
			}
			require.Equal(t, test.want, strings.Join(found, " "))
		})
	}
}
