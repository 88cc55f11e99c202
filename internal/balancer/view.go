// Package balancer says which load balancers send requests to a node or a pod, and whether they find it healthy. It only reads.
package balancer

import (
	"context"
	"time"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Target is an instance or an address in a Set. It is an alias, so that an API need not import this package.
type Target = struct {
	// State is one of the constants below, in the words of a target group. It is empty for what is not registered.
	State, Reason string
	// Port is zero in a classic load balancer.
	Port int32
}

// The states that matter here. An unused target gets no requests, since its target group or its zone is in no load balancer.
const (
	healthy   = "healthy"
	unhealthy = "unhealthy"
	draining  = "draining"
	unused    = "unused"
)

// API reads AWS. A set is a target group's ARN, or a classic load balancer's name.
type API interface {
	// ServiceTargetSets gives those that AWS's cloud controller manager has made, by the namespace/name of their Service.
	ServiceTargetSets(ctx context.Context) (map[string][]string, error)
	GroupTargetSets(ctx context.Context, group string) ([]string, error)
	Targets(ctx context.Context, set string) (map[string]Target, error)
}

// Source is how a method reads a node's targets. It is zero for one that has no way to AWS.
type Source struct {
	API API
	// Group is the node's Auto Scaling group.
	Group string
}

// View is one run's look at the load balancers.
type View struct {
	Source
	// Delay is how long a load balancer gets to add or drop a target that cannot be read.
	Delay time.Duration

	client *kube.Client
	// ignored names the sets that the user has excused.
	ignored []string
	*answers
}

// answers are shared by the nodes in flight, which keeps a run within the rate that AWS allows.
type answers struct {
	services    remembered[struct{}, inCluster]
	serviceSets remembered[struct{}, map[string][]string]
	groupSets   remembered[string, []string]
	targets     remembered[string, map[string]Target]
}

const (
	// setsLast is how long a list of sets is kept.
	setsLast = 30 * time.Second
	// pausePerSet spaces the calls for targets' health.
	pausePerSet = 200 * time.Millisecond
)

// NewView makes no call.
func NewView(client *kube.Client, api API, delay time.Duration, ignored []string) View {
	return View{Source: Source{API: api}, Delay: delay, client: client, ignored: ignored, answers: &answers{}}
}

// Through shares the answers of this view.
func (v View) Through(source Source) View {
	v.Source = source
	return v
}

// Targets is empty for a set that cannot be read.
func (v View) Targets(ctx context.Context, set Set) (map[string]Target, error) {
	if !v.reads(set) {
		return nil, nil
	}
	return v.targets.get(set.ID, pausePerSet*time.Duration(v.targets.count()), func() (map[string]Target, error) { return v.API.Targets(ctx, set.ID) })
}

func (v View) reads(set Set) bool { return v.API != nil && !set.Foreign }

// remembered keeps answers for a while. Callers take turns, so that several who ask at once make one call.
type remembered[K comparable, V any] struct {
	mu      wait.Mutex
	answers map[K]answer[V]
}

type answer[V any] struct {
	value V
	at    time.Time
}

func (r *remembered[K, V]) get(key K, lasts time.Duration, ask func() (V, error)) (V, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if known, has := r.answers[key]; has && time.Since(known.at) < lasts {
		return known.value, nil
	}
	value, err := ask()
	if err != nil {
		return value, err
	}
	if r.answers == nil {
		r.answers = map[K]answer[V]{}
	}
	r.answers[key] = answer[V]{value, time.Now()}
	return value, nil
}

func (r *remembered[K, V]) count() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.answers)
}
