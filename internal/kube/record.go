package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// RecordsFull is the code of a write that would not fit into the ConfigMap.
const RecordsFull wait.Code = "records_full"

// Records keeps progress in a ConfigMap in kube-system, one JSON value a key, so that it
// survives a killed run. The ConfigMap exists only while it holds a record.
type Records[T any] struct {
	Client *Client
	Name   string
}

// LoadText returns every record as it is stored, whether or not that is JSON.
func (r Records[T]) LoadText(ctx context.Context) (map[string]json.RawMessage, error) {
	texts := map[string]json.RawMessage{}
	return texts, wait.Retry(ctx, func(ctx context.Context) error {
		stored, err := r.get(ctx)
		if err != nil {
			return err
		}
		for key, text := range stored.Data {
			texts[key] = []byte(text)
		}
		return nil
	})
}

// Load returns every record.
func (r Records[T]) Load(ctx context.Context) (map[string]T, error) {
	texts, err := r.LoadText(ctx)
	if err != nil {
		return nil, err
	}
	records := map[string]T{}
	for key, text := range texts {
		var record T
		if err := json.Unmarshal(text, &record); err != nil {
			return nil, wait.Problem{
				Code:   "record_unreadable",
				Object: "ConfigMap kube-system/" + r.Name, Cause: fmt.Sprintf("has an unreadable record %s: %v", key, err),
				Remedy: "Restore that key, or remove it to give up on the work that it recorded.",
			}
		}
		records[key] = record
	}
	return records, nil
}

// Save writes one record.
func (r Records[T]) Save(ctx context.Context, key string, record T) error {
	return r.Write(ctx, map[string]T{key: record}, nil)
}

// Delete removes one record.
func (r Records[T]) Delete(ctx context.Context, key string) error {
	return r.Write(ctx, nil, []string{key})
}

// Write removes some records and sets others in one write, or refuses all of it. A key in both is set.
func (r Records[T]) Write(ctx context.Context, set map[string]T, remove []string) error {
	texts := map[string]string{}
	for key, record := range set {
		text, err := json.Marshal(record)
		if err != nil {
			return fmt.Errorf("encode record %s: %w", key, err)
		}
		texts[key] = string(text)
	}
	return r.edit(ctx, func(data map[string]string) {
		for _, key := range remove {
			delete(data, key)
		}
		maps.Copy(data, texts)
	})
}

// checkSize counts as the API server does, whose own refusal names neither the size nor a remedy.
func checkSize(stored *corev1.ConfigMap) error {
	size := 0
	for _, text := range stored.Data {
		size += len(text)
	}
	if size <= corev1.MaxSecretSize {
		return nil
	}
	return wait.Problem{
		Code: RecordsFull, Object: "ConfigMap " + Key(stored),
		Cause:  fmt.Sprintf("cannot hold %s of %d bytes in all: its limit is 1 MiB", wait.Count(len(stored.Data), "record"), size),
		Remedy: "Work on fewer nodes at a time, as with a lower max_surge or max_unavailable, then apply again.",
	}
}

func (r Records[T]) get(ctx context.Context) (*corev1.ConfigMap, error) {
	stored, err := r.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, r.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		stored = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: r.Name}}
	} else if err != nil {
		return nil, fmt.Errorf("read ConfigMap %s/%s: %w", metav1.NamespaceSystem, r.Name, err)
	}
	if stored.Data == nil {
		stored.Data = map[string]string{}
	}
	return stored, nil
}

func (r Records[T]) edit(ctx context.Context, change func(map[string]string)) error {
	configMaps := r.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem)
	return wait.Retry(ctx, func(ctx context.Context) error {
		stored, err := r.get(ctx)
		if err != nil {
			return err
		}
		before := maps.Clone(stored.Data)
		if change(stored.Data); maps.Equal(before, stored.Data) {
			return nil
		}
		if err := checkSize(stored); err != nil {
			return err
		}
		switch exists, needed := stored.UID != "", len(stored.Data) > 0; {
		case exists && needed:
			_, err = configMaps.Update(ctx, stored, metav1.UpdateOptions{})
		case needed:
			_, err = configMaps.Create(ctx, stored, metav1.CreateOptions{})
		case exists:
			err = configMaps.Delete(ctx, r.Name, *metav1.NewRVDeletionPrecondition(stored.ResourceVersion))
		}
		if err != nil {
			return fmt.Errorf("write ConfigMap %s: %w", Key(stored), err)
		}
		return nil
	})
}
