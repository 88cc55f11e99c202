package daemonset

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
)

const fromTheFuture = `{"metadata":{"name":"cni","namespace":"net"},"spec":{"selector":{"matchLabels":{"a":"b"}},"updateStrategy":{},
"template":{"metadata":{"creationTimestamp":null,"labels":{"a":"b"}},
"spec":{"newPodField":1,"containers":[{"name":"c","image":"old","newContainerField":2,"resources":{}}]}}}}`

func TestAVariantKeepsFieldsNewerThanTheProvider(t *testing.T) {
	original, err := decode([]byte(fromTheFuture))
	require.NoError(t, err)
	variant, err := original.with(func(ds *appsv1.DaemonSet) {
		Spec{Images: map[string]string{"c": "new"}}.setContainers(ds)
		intoVariant(ds, cri.Docker)
	})
	require.NoError(t, err)
	for _, field := range []string{`"newPodField":1`, `"newContainerField":2`, `"image":"new"`} {
		require.Contains(t, string(variant.raw), field)
	}
}

func TestContentSeesEverythingButPlacement(t *testing.T) {
	content := func(raw string, change func(*appsv1.DaemonSet)) string {
		member, err := decode([]byte(raw))
		require.NoError(t, err)
		member, err = member.with(change)
		require.NoError(t, err)
		sum, err := member.content()
		require.NoError(t, err)
		return sum
	}
	asIs := func(*appsv1.DaemonSet) {}
	plain := content(fromTheFuture, asIs)
	require.Equal(t, plain, content(fromTheFuture, func(ds *appsv1.DaemonSet) { fence(ds); intoVariant(ds, cri.Docker) }))
	require.Equal(t, plain, content(strings.Replace(fromTheFuture, `"creationTimestamp":null,`, "", 1), asIs))
	require.NotEqual(t, plain, content(strings.Replace(fromTheFuture, `"newPodField":1`, `"newPodField":3`, 1), asIs))
}

func TestNodeLabelsAreValidAndDistinctForLongNames(t *testing.T) {
	long := strings.Repeat("a", 200)
	one, other := NodeLabel(types.NamespacedName{Namespace: "net", Name: long + "x"}), NodeLabel(types.NamespacedName{Namespace: "net", Name: long + "y"})
	require.Empty(t, validation.IsQualifiedName(one))
	require.NotEqual(t, one, other)
}
