package kube

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
)

// Derived keeps what a function makes of each object of a resource, for as long as that object stays the same. A look at a
// large cluster then costs little more than its changes. The zero value is ready for use.
type Derived[T Object, D any] struct {
	mu sync.Mutex
	// Neither is changed in place.
	objects []Object
	values  []D
}

// FollowDerived is Follow, and also gives visit what derive makes of each object. Derive must go by the object alone.
func FollowDerived[T Object, D any, L runtime.Object](
	ctx context.Context, c *Client, what string, source Source[L], kept *Derived[T, D], derive func(T) D, visit func(T, D),
) error {
	objects, isCurrent, err := watched[T](ctx, c, what, source)
	if err != nil {
		return err
	}
	if !isCurrent {
		return visitTrimmed(ctx, c, what, source, func(object T) { visit(object, derive(object)) })
	}
	for i, value := range kept.update(objects, derive) {
		visit(objects[i].(T), value)
	}
	return nil
}

// update takes objects in order. One that has changed is another object, since a watch changes none in place.
func (d *Derived[T, D]) update(objects []Object, derive func(T) D) []D {
	d.mu.Lock()
	defer d.mu.Unlock()
	values, old := make([]D, len(objects)), 0
	for i, object := range objects {
		for old < len(d.objects) && d.objects[old] != object && byKey(d.objects[old], object) <= 0 {
			old++
		}
		if old < len(d.objects) && d.objects[old] == object {
			values[i] = d.values[old]
			old++
		} else {
			values[i] = derive(object.(T))
		}
	}
	d.objects, d.values = objects, values
	return values
}
