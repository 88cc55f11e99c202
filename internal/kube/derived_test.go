package kube

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestEachVersionOfAnObjectIsDerivedOnceAndTheOrderHolds(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var store sortedStore
	var kept Derived[*corev1.Pod, string]
	wanted, derived := map[string]string{}, map[string]int{}
	describe := func(pod *corev1.Pod) string { return Key(pod) + "@" + pod.ResourceVersion }
	for version := range 2000 {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			Namespace: fmt.Sprint(random.IntN(3)), Name: fmt.Sprint(random.IntN(10)), ResourceVersion: fmt.Sprint(version),
		}}
		if random.IntN(3) == 0 {
			require.NoError(t, store.Delete(pod))
			delete(wanted, Key(pod))
		} else {
			require.NoError(t, store.Update(pod))
			wanted[Key(pod)] = describe(pod)
		}
		if random.IntN(4) > 0 {
			continue
		}
		values := kept.update(store.list(), func(pod *corev1.Pod) string {
			derived[describe(pod)]++
			return describe(pod)
		})
		require.True(t, slices.Equal(slices.Sorted(maps.Values(wanted)), values), "%v, and not %v", values, wanted)
	}
	require.Equal(t, 1, slices.Max(slices.Collect(maps.Values(derived))))
}

func TestPodsShareOnlyWhatIsTheSame(t *testing.T) {
	pod := func(app, image string) *corev1.Pod {
		return &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": app}},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Image: image}}},
		}
	}
	var shared sharing
	pods := []*corev1.Pod{pod("web", "1"), pod("web", "1"), pod("web", "2"), pod("api", "1")}
	for _, pod := range pods {
		before := pod.DeepCopy()
		shared.share(pod)
		require.Equal(t, before, pod)
	}
	require.Same(t, &pods[0].Spec.Containers[0], &pods[1].Spec.Containers[0])
}
