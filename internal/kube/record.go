package kube

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Records keeps progress in a ConfigMap in kube-system, one JSON value a key, so that it
// survives a killed run. The ConfigMap exists only while it holds a record.
type Records[T any] struct {
	Client *Client
	Name   string
}

// Load returns every record.
func (r Records[T]) Load(ctx context.Context) (map[string]T, error) {
	var stored *corev1.ConfigMap
	err := wait.Retry(ctx, func(ctx context.Context) (err error) {
		stored, err = r.get(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	records := map[string]T{}
	for key, text := range stored.Data {
		var record T
		if err := json.Unmarshal([]byte(text), &record); err != nil {
			return nil, wait.Problem{
				Object: "ConfigMap " + Key(stored), Cause: fmt.Sprintf("has an unreadable record %s: %v", key, err),
				Remedy: "Restore that key, or remove it to give up on the work that it recorded.",
			}
		}
		records[key] = record
	}
	return records, nil
}

// Save writes one record.
func (r Records[T]) Save(ctx context.Context, key string, record T) error {
	text, err := json.Marshal(record)
	if err != nil {
		return fmt.Errorf("encode record %s: %w", key, err)
	}
	return r.edit(ctx, func(data map[string]string) { data[key] = string(text) })
}

// Delete removes one record.
func (r Records[T]) Delete(ctx context.Context, key string) error {
	return r.edit(ctx, func(data map[string]string) { delete(data, key) })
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
		change(stored.Data)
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
