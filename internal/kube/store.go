package kube

import (
	"cmp"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
)

// sortedStore is a reflector's store that keeps its objects trimmed and in order, so that no read has to sort them.
type sortedStore struct {
	// nodesChanged is behind NodesChanged.
	nodesChanged chan<- struct{}

	// sharing is for the reflector, which makes one call at a time.
	sharing sharing

	mu      sync.Mutex
	objects []Object
}

func byKey(a, b Object) int {
	return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
}

func (s *sortedStore) list() []Object {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.objects)
}

func (s *sortedStore) shrink(object Object) {
	trim(object)
	if pod, isPod := object.(*corev1.Pod); isPod {
		s.sharing.share(pod)
	}
}

func (s *sortedStore) Add(object any) error { return s.Update(object) }

func (s *sortedStore) Update(changed any) error {
	object := changed.(Object)
	s.shrink(object)
	s.mu.Lock()
	defer s.mu.Unlock()
	i, exists := slices.BinarySearchFunc(s.objects, object, byKey)
	if !exists {
		s.objects = slices.Insert(s.objects, i, object)
		s.signal(object)
		return nil
	}
	if node, isNode := object.(*corev1.Node); isNode && servesDifferently(s.objects[i].(*corev1.Node), node) {
		s.signal(object)
	}
	s.objects[i] = object
	return nil
}

func servesDifferently(before, now *corev1.Node) bool {
	return NodeReady(now) != NodeReady(before) || len(now.Spec.Taints) != len(before.Spec.Taints)
}

func (s *sortedStore) Delete(deleted any) error {
	object := deleted.(Object)
	s.mu.Lock()
	defer s.mu.Unlock()
	if i, exists := slices.BinarySearchFunc(s.objects, object, byKey); exists {
		s.objects = slices.Delete(s.objects, i, i+1)
	}
	s.signal(object)
	return nil
}

// Replace takes objects that shrink has seen.
func (s *sortedStore) Replace(listed []any, _ string) error {
	objects := make([]Object, len(listed))
	for i, object := range listed {
		objects[i] = object.(Object)
	}
	slices.SortFunc(objects, byKey)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.objects = objects
	return nil
}

func (*sortedStore) Resync() error { return nil }

func (s *sortedStore) signal(changed Object) {
	if _, isNode := changed.(*corev1.Node); !isNode {
		return
	}
	select {
	case s.nodesChanged <- struct{}{}:
	default: // one is pending
	}
}
