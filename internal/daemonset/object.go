package daemonset

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"

	jsonpatch "github.com/evanphx/json-patch/v5"
	jsondiff "gomodules.xyz/jsonpatch/v2"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
)

// Member is one DaemonSet of a family. It keeps the server's own JSON beside the typed view,
// so that fields newer than this provider survive a change and a clone.
type Member struct {
	*appsv1.DaemonSet
	raw []byte
}

func decode(raw []byte) (*Member, error) {
	member := &Member{DaemonSet: &appsv1.DaemonSet{}, raw: raw}
	if err := json.Unmarshal(raw, member.DaemonSet); err != nil {
		return nil, fmt.Errorf("decode a DaemonSet: %w", err)
	}
	return member, nil
}

func daemonSets(client *kube.Client, namespace string) dynamic.ResourceInterface {
	return client.Dynamic.Resource(appsv1.SchemeGroupVersion.WithResource("daemonsets")).Namespace(namespace)
}

// get returns nil when there is no such DaemonSet.
func get(ctx context.Context, client *kube.Client, key types.NamespacedName) (*Member, error) {
	object, err := daemonSets(client, key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read DaemonSet %s: %w", key, err)
	}
	raw, err := object.MarshalJSON()
	if err != nil {
		return nil, fmt.Errorf("encode DaemonSet %s: %w", key, err)
	}
	return decode(raw)
}

func (m *Member) key() types.NamespacedName {
	return types.NamespacedName{Namespace: m.Namespace, Name: m.Name}
}

// asOwner lets the garbage collector delete an object along with this DaemonSet.
func (m *Member) asOwner() metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: "apps/v1", Kind: "DaemonSet", Name: m.Name, UID: m.UID}
}

// with makes a change on the typed view, and carries only the difference over to the JSON.
func (m *Member) with(change func(*appsv1.DaemonSet)) (*Member, error) {
	changed := m.DeepCopy()
	change(changed)
	raw, err := carryOver(m.DaemonSet, changed, m.raw)
	if err != nil {
		return nil, fmt.Errorf("edit DaemonSet %s: %w", m.key(), err)
	}
	return &Member{DaemonSet: changed, raw: raw}, nil
}

func carryOver(from, to *appsv1.DaemonSet, raw []byte) ([]byte, error) {
	before, err := json.Marshal(from)
	if err != nil {
		return nil, err
	}
	after, err := json.Marshal(to)
	if err != nil {
		return nil, err
	}
	operations, err := jsondiff.CreatePatch(before, after)
	if err != nil || len(operations) == 0 {
		return raw, err
	}
	encoded, err := json.Marshal(operations)
	if err != nil {
		return nil, err
	}
	patch, err := jsonpatch.DecodePatch(encoded)
	if err != nil {
		return nil, err
	}
	return patch.Apply(raw)
}

// rawSpec is the parts of the JSON that are compared and copied whole.
type rawSpec struct {
	Spec struct {
		Template        json.RawMessage `json:"template"`
		UpdateStrategy  json.RawMessage `json:"updateStrategy"`
		MinReadySeconds int32           `json:"minReadySeconds,omitempty"`
	} `json:"spec"`
	Metadata struct {
		Annotations struct {
			Record string `json:"kubecycle.io/placement,omitempty"`
		} `json:"annotations"`
	} `json:"metadata"`
}

func (m *Member) parts() rawSpec {
	var parts rawSpec
	_ = json.Unmarshal(m.raw, &parts) // decode has accepted this JSON
	return parts
}

func (m *Member) sameTemplate(other *Member) bool {
	return jsonpatch.Equal(m.parts().Spec.Template, other.parts().Spec.Template)
}

// content fingerprints the pod template without the provider's placement edits. Two
// templates with the same content make the same pod, wherever it runs.
func (m *Member) content() (string, error) {
	bare, err := m.with(func(ds *appsv1.DaemonSet) {
		unplace(ds)
		unconfine(ds)
		// The type that repoint adds is only a check at start, which a running pod has no need of.
		for _, volume := range ds.Spec.Template.Spec.Volumes {
			if host := volume.HostPath; host != nil && host.Type != nil && *host.Type == corev1.HostPathSocket {
				host.Type = new(corev1.HostPathUnset)
			}
		}
	})
	if err != nil {
		return "", err
	}
	// Merging into nothing drops nulls, which some server versions write and others omit.
	merged, err := jsonpatch.MergePatch([]byte("{}"), bare.parts().Spec.Template)
	var template map[string]any
	if err == nil {
		err = json.Unmarshal(merged, &template)
	}
	if err == nil {
		delete(template, "$patch") // a revision's marker
		merged, err = json.Marshal(template)
	}
	if err != nil {
		return "", fmt.Errorf("read the template of DaemonSet %s: %w", m.key(), err)
	}
	sum := sha256.Sum256(merged)
	return hex.EncodeToString(sum[:5]), nil
}

// patchTo returns the patch that gives m the wanted template, strategy and record, or nil when it has them.
func (m *Member) patchTo(wanted *Member) ([]byte, error) {
	before, err := json.Marshal(m.parts())
	if err != nil {
		return nil, fmt.Errorf("encode DaemonSet %s: %w", m.key(), err)
	}
	after, err := json.Marshal(wanted.parts())
	if err != nil {
		return nil, fmt.Errorf("encode DaemonSet %s: %w", m.key(), err)
	}
	return kube.MergePatch(before, after, m.ResourceVersion)
}

func update(ctx context.Context, client *kube.Client, live, wanted *Member) error {
	patch, err := live.patchTo(wanted)
	if patch == nil {
		return err
	}
	if _, err := daemonSets(client, live.Namespace).Patch(ctx, live.Name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		return fmt.Errorf("update DaemonSet %s: %w", live.key(), err)
	}
	return nil
}

func create(ctx context.Context, client *kube.Client, wanted *Member) error {
	var object unstructured.Unstructured
	err := object.UnmarshalJSON(wanted.raw)
	if err == nil {
		_, err = daemonSets(client, wanted.Namespace).Create(ctx, &object, metav1.CreateOptions{})
	}
	if err != nil {
		return fmt.Errorf("create DaemonSet %s: %w", wanted.key(), err)
	}
	return nil
}
