package kube

import (
	"encoding/json"
	"fmt"

	jsonpatch "github.com/evanphx/json-patch/v5"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// PatchFor returns the merge patch that makes a change to this very version of an object,
// or nil when the change changes nothing. Fields that the Go type lacks are not touched,
// unless they lie inside a list that changes.
func PatchFor[T interface {
	metav1.Object
	DeepCopy() T
}](object T, change func(T)) ([]byte, error) {
	changed := object.DeepCopy()
	change(changed)
	before, err := json.Marshal(object)
	if err != nil {
		return nil, fmt.Errorf("encode %s: %w", object.GetName(), err)
	}
	after, err := json.Marshal(changed)
	if err != nil {
		return nil, fmt.Errorf("encode %s: %w", object.GetName(), err)
	}
	return MergePatch(before, after, object.GetResourceVersion())
}

// MergePatch returns the patch from before to after, which the server accepts only at
// resourceVersion, or nil when they are the same.
func MergePatch(before, after []byte, resourceVersion string) ([]byte, error) {
	if jsonpatch.Equal(before, after) {
		return nil, nil
	}
	patch, err := jsonpatch.CreateMergePatch(before, after)
	if err == nil {
		patch, err = jsonpatch.MergeMergePatches(patch, fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q}}`, resourceVersion))
	}
	if err != nil {
		return nil, fmt.Errorf("build a patch: %w", err)
	}
	return patch, nil
}
