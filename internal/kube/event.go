package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Event tells `kubectl get events` about a step; kind is Normal or Warning. An Event that
// cannot be written is dropped, since it must never stop the work that it describes.
func (c *Client) Event(ctx context.Context, about corev1.ObjectReference, kind, reason, message string) {
	namespace := about.Namespace
	if namespace == "" {
		namespace = metav1.NamespaceDefault
	}
	now := metav1.Now()
	_, _ = c.CoreV1().Events(namespace).Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: Name + "-"},
		InvolvedObject: about,
		Type:           kind,
		Reason:         reason,
		Message:        message,
		Source:         corev1.EventSource{Component: Name},
		FirstTimestamp: now,
		LastTimestamp:  now,
		Count:          1,
	}, metav1.CreateOptions{})
}

// Object is the node as the subject of an Event.
func (r NodeRef) Object() corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: r.Name, UID: r.UID}
}
