package labtest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
)

// ManifestsVariable names a folder of further manifests, such as vendors' own, to run the same tests on.
const ManifestsVariable = "KUBECYCLE_TEST_MANIFESTS"

// Manifests returns, by file name, the fixtures in test/manifests and those in the folder that ManifestsVariable names.
func Manifests(t testing.TB) map[string]string {
	t.Helper()
	manifests := map[string]string{}
	for _, dir := range []string{filepath.Join(lab.Root(), "test", "manifests"), os.Getenv(ManifestsVariable)} {
		if dir == "" {
			continue
		}
		paths, err := filepath.Glob(filepath.Join(dir, "*.yaml"))
		require.NoError(t, err)
		require.NotEmpty(t, paths, "no manifests in %s", dir)
		for _, path := range paths {
			content, err := os.ReadFile(path)
			require.NoError(t, err)
			manifests[filepath.Base(path)] = string(content)
		}
	}
	return manifests
}

// VendorDaemonSets returns every DaemonSet in Manifests, by file and name.
func VendorDaemonSets(t testing.TB) map[string]*unstructured.Unstructured {
	t.Helper()
	found := map[string]*unstructured.Unstructured{}
	for file, manifest := range Manifests(t) {
		objects, err := lab.Objects(manifest)
		require.NoError(t, err, file)
		for _, object := range objects {
			if object.GetKind() == "DaemonSet" {
				found[file+"/"+object.GetName()] = object
			}
		}
	}
	return found
}
