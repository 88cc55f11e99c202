// Package fakeapi is a Kubernetes API server in memory, for tests that run on synctest's clock. It has no controller,
// no admission and no defaults, and shares no code with the provider.
package fakeapi

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

// Object is any built-in API object. One that is stored is never changed, only replaced.
type Object interface {
	runtime.Object
	metav1.Object
}

// Store holds a cluster's objects. The zero Store is empty.
type Store struct {
	mu      sync.Mutex
	version int
	kinds   map[reflect.Type]*kind
}

// kind holds the objects of one resource, and every change to them.
type kind struct {
	objects map[string]Object
	changes []change
	// changed is closed at the next change.
	changed chan struct{}
}

type change struct {
	version int
	event   watch.EventType
	object  Object
}

func keyOf(namespace, name string) string { return namespace + "/" + name }

func (s *Store) kindOf(t reflect.Type) *kind {
	if s.kinds == nil {
		s.kinds = map[reflect.Type]*kind{}
	}
	if s.kinds[t] == nil {
		s.kinds[t] = &kind{objects: map[string]Object{}, changed: make(chan struct{})}
	}
	return s.kinds[t]
}

func (s *Store) record(k *kind, event watch.EventType, object Object) {
	s.version++
	object.SetResourceVersion(strconv.Itoa(s.version))
	k.changes = append(k.changes, change{s.version, event, object})
	close(k.changed)
	k.changed = make(chan struct{})
}

// Put creates or replaces an object, and takes it over.
func (s *Store) Put(object Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	k, key := s.kindOf(reflect.TypeOf(object)), keyOf(object.GetNamespace(), object.GetName())
	event := watch.Modified
	if k.objects[key] == nil {
		event = watch.Added
	}
	if object.GetUID() == "" {
		object.SetUID(types.UID(fmt.Sprint(object.GetName(), "-", s.version)))
		object.SetCreationTimestamp(metav1.Now().Rfc3339Copy())
	}
	k.objects[key] = object
	s.record(k, event, object)
}

// Remove deletes an object at once.
func (s *Store) Remove(object Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	k := s.kindOf(reflect.TypeOf(object))
	delete(k.objects, keyOf(object.GetNamespace(), object.GetName()))
	s.record(k, watch.Deleted, object.DeepCopyObject().(Object))
}

func (s *Store) get(t reflect.Type, namespace, name string) Object {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.kindOf(t).objects[keyOf(namespace, name)]
}

func (s *Store) list(t reflect.Type) (objects []Object, version int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	stored := s.kindOf(t).objects
	for _, key := range slices.Sorted(maps.Keys(stored)) {
		objects = append(objects, stored[key])
	}
	return objects, s.version
}

// changesAfter also returns a channel that is closed once there are more.
func (s *Store) changesAfter(t reflect.Type, version int) ([]change, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	k := s.kindOf(t)
	first, _ := slices.BinarySearchFunc(k.changes, version+1, func(c change, version int) int { return c.version - version })
	return k.changes[first:], k.changed
}

// Get returns nil when there is no such object.
func Get[T Object](s *Store, namespace, name string) T {
	object, _ := s.get(reflect.TypeFor[T](), namespace, name).(T)
	return object
}

// List returns every object of a resource, in order of namespace and name.
func List[T Object](s *Store) []T {
	objects, _ := s.list(reflect.TypeFor[T]())
	typed := make([]T, len(objects))
	for i, object := range objects {
		typed[i] = object.(T)
	}
	return typed
}

// Edit stores a changed copy of an object, and returns it.
func Edit[T Object](s *Store, object T, change func(T)) T {
	changed := object.DeepCopyObject().(T)
	change(changed)
	s.Put(changed)
	return changed
}
