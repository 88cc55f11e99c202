package kube

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// catchUp is how long a watch that lags, or that is being resumed, is waited for before a list takes its place.
const catchUp = time.Second

// Object is any API object.
type Object interface {
	runtime.Object
	metav1.Object
}

// watches are those of one run, by the type of their objects.
type watches struct {
	// lifetime ends them. Each starts with the first call that needs it.
	lifetime context.Context

	mu      sync.Mutex
	started map[reflect.Type]*resourceWatch
	// newest is the highest resource version that the run has read or written directly.
	newest map[reflect.Type]uint64

	nodesChanged chan struct{}
}

// Watching returns a client on which Follow lists each resource once, and then watches it until ctx ends.
func (c *Client) Watching(ctx context.Context) *Client {
	watching := *c
	watching.watches = &watches{
		lifetime: ctx, started: map[reflect.Type]*resourceWatch{}, newest: map[reflect.Type]uint64{}, nodesChanged: make(chan struct{}, 1),
	}
	return &watching
}

// NodesChanged gets a signal when the watch of FollowNodes sees a node join, go, or change its readiness or its taints.
func (c *Client) NodesChanged() <-chan struct{} { return c.watches.nodesChanged }

// IsWatching reports whether Follow may lag behind the API server.
func (c *Client) IsWatching() bool { return c.watches != nil }

// Saw keeps Follow from going back to a time before this version of the object.
func (c *Client) Saw(object Object) {
	if w := c.watches; w != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		kind := reflect.TypeOf(object)
		w.newest[kind] = max(w.newest[kind], versionOf(object.GetResourceVersion()))
	}
}

func versionOf(resourceVersion string) uint64 {
	version, _ := strconv.ParseUint(resourceVersion, 10, 64)
	return version
}

// Follow visits every object of a resource in order, trimmed. They are shared and must not be changed. They may lag a little, but
// never behind what this client has seen. While the watch is behind it lists them, so an outage is its error.
func Follow[T Object, L runtime.Object](ctx context.Context, c *Client, what string, source Source[L], visit func(T)) error {
	objects, isCurrent, err := watched[T](ctx, c, what, source)
	if err != nil {
		return err
	}
	if !isCurrent {
		return visitTrimmed(ctx, c, what, source, visit)
	}
	for _, object := range objects {
		visit(object.(T))
	}
	return nil
}

// watched returns what the watch holds, unless there is none or it is behind.
func watched[T Object, L runtime.Object](ctx context.Context, c *Client, what string, source Source[L]) (_ []Object, isCurrent bool, _ error) {
	if c.watches == nil {
		return nil, false, nil
	}
	watch, newest := watchOf[T](c.watches, what, source)
	if watch.reaches(ctx, newest) {
		return watch.store.list(), true, nil
	}
	if denial := watch.denial.Load(); denial != nil {
		return nil, false, fmt.Errorf("watch %s: %w", what, *denial)
	}
	return nil, false, nil
}

func visitTrimmed[T Object, L runtime.Object](ctx context.Context, c *Client, what string, source Source[L], visit func(T)) error {
	return Visit(ctx, what, source.List, metav1.ListOptions{}, func(object T) {
		c.Saw(object)
		trim(object)
		visit(object)
	})
}

func watchOf[T Object, L runtime.Object](w *watches, what string, source Source[L]) (_ *resourceWatch, newest uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	kind := reflect.TypeFor[T]()
	if w.started[kind] == nil {
		w.started[kind] = startWatch(w.lifetime, what, source, w.nodesChanged)
	}
	return w.started[kind], w.newest[kind]
}

// reaches reports whether the store has come as far as the version.
func (w *resourceWatch) reaches(ctx context.Context, version uint64) bool {
	select {
	case <-w.tried:
	case <-ctx.Done():
	}
	for started := time.Now(); !w.broken.Load() && time.Since(started) < catchUp; {
		if reflector := w.current.Load(); reflector != nil && versionOf(reflector.LastSyncResourceVersion()) >= version {
			return true
		}
		if wait.Sleep(ctx, 5*time.Millisecond) != nil {
			break
		}
	}
	return false
}

// FollowNodes is Follow for the nodes.
func (c *Client) FollowNodes(ctx context.Context) (nodes []*corev1.Node, _ error) {
	if err := Follow(ctx, c, "nodes", c.CoreV1().Nodes(), func(node *corev1.Node) { nodes = append(nodes, node) }); err != nil {
		return nil, err
	}
	return nodes, nil
}

// FollowPods is Follow for the pods.
func (c *Client) FollowPods(ctx context.Context, visit func(*corev1.Pod)) error {
	return Follow(ctx, c, "pods", c.CoreV1().Pods(metav1.NamespaceAll), visit)
}

// trim takes out what is most of an object's size, and bears on neither scheduling, admission, health nor data.
func trim(object Object) {
	object.SetManagedFields(nil)
	switch object := object.(type) {
	case *corev1.Node:
		object.Status.Images = nil
	case *batchv1.Job:
		object.Spec.Template = corev1.PodTemplateSpec{Spec: corev1.PodSpec{NodeName: object.Spec.Template.Spec.NodeName}}
	case *corev1.Pod:
		mountsHost := slices.ContainsFunc(object.Spec.Volumes, func(volume corev1.Volume) bool { return volume.HostPath != nil })
		for _, containers := range [][]corev1.Container{object.Spec.InitContainers, object.Spec.Containers} {
			for i, c := range containers {
				containers[i] = corev1.Container{
					Name: c.Name, Image: c.Image, Resources: c.Resources, Ports: c.Ports, RestartPolicy: c.RestartPolicy, SecurityContext: c.SecurityContext,
				}
				if IsClusterAutoscaler(c) {
					containers[i].Command, containers[i].Args = c.Command, c.Args
				}
				if mountsHost && !IsDaemonPod(object) {
					containers[i].VolumeMounts = c.VolumeMounts
				}
			}
		}
		object.Spec.Volumes = slices.Clone(slices.DeleteFunc(object.Spec.Volumes, func(volume corev1.Volume) bool {
			return volume.Projected != nil || volume.ConfigMap != nil || volume.Secret != nil || volume.DownwardAPI != nil
		}))
	}
}
