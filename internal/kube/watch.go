package kube

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// watchFor has the server end each watch before the client's timeout would break it. The next one resumes without a list.
const watchFor = requestTimeout - 10*time.Second

// Source is a typed client of one resource, in all namespaces.
type Source[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// resourceWatch keeps every object of one resource, trimmed.
type resourceWatch struct {
	store sortedStore
	// tried is closed once the first watch has opened or failed.
	tried chan struct{}
	// current is the reflector whose watch keeps the store up to date, and nil while there is none.
	current atomic.Pointer[cache.Reflector]
	// broken lasts from a failure until a watch is open again.
	broken atomic.Bool
	// denial is set once the API server has forbidden the list or the watch.
	denial atomic.Pointer[error]
}

// startWatch lists once, and then watches until ctx ends. It starts over after an outage, and gives up at any other error.
func startWatch[L runtime.Object](ctx context.Context, what string, source Source[L], nodesChanged chan<- struct{}) *resourceWatch {
	w := &resourceWatch{store: sortedStore{nodesChanged: nodesChanged}, tried: make(chan struct{})}
	tried := sync.OnceFunc(func() { close(w.tried) })
	go func() {
		for ctx := logr.NewContext(ctx, logr.Discard()); ; {
			var reflector *cache.Reflector
			var refusal error
			reflector = cache.NewReflector(listThenWatch{&cache.ListWatch{
				ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
					return listShrunk(ctx, what, source, w.store.shrink)
				},
				WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (events watch.Interface, _ error) {
					options.TimeoutSeconds = new(int64(watchFor / time.Second))
					if events, refusal = source.Watch(ctx, options); refusal != nil {
						// The reflector would resume after an outage, and the store be far behind until it had caught up.
						return nil, errors.New("list again")
					}
					w.current.Store(reflector)
					w.broken.Store(false)
					tried()
					return closing{events, func() { w.current.Store(nil) }}, nil
				},
			}}, nil, &w.store, 0)
			err := reflector.ListAndWatchWithContext(ctx)
			if err = cmp.Or(refusal, err); apierrors.IsForbidden(err) {
				w.denial.Store(&err)
			}
			w.broken.Store(true)
			tried()
			if err != nil && !wait.Transient(err) || wait.Sleep(ctx, time.Second) != nil {
				return
			}
		}
	}()
	return w
}

// closing tells when a watch has ended.
type closing struct {
	watch.Interface
	closed func()
}

func (c closing) Stop() {
	c.closed()
	c.Interface.Stop()
}

// listShrunk takes the place of the reflector's own list, which would accept a stale cache and hold every object whole.
func listShrunk[L runtime.Object](ctx context.Context, what string, source Source[L], shrink func(Object)) (runtime.Object, error) {
	var all internalversion.List
	page := func(ctx context.Context, options metav1.ListOptions) (L, error) {
		page, err := source.List(ctx, options)
		if err == nil && options.Continue == "" {
			all.ResourceVersion, err = meta.NewAccessor().ResourceVersion(page)
		}
		return page, err
	}
	err := Visit(ctx, what, page, metav1.ListOptions{}, func(object Object) {
		shrink(object)
		all.Items = append(all.Items, object)
	})
	return &all, err
}

type listThenWatch struct{ *cache.ListWatch }

// IsWatchListSemanticsUnSupported keeps the reflector from streaming its list, which one watch may be too short for.
func (listThenWatch) IsWatchListSemanticsUnSupported() bool { return true }
