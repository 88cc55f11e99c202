package sweep

import (
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// check is work that the released IAM policies do not allow. Without its permission a sweep goes on, and says so.
type check struct {
	permission string
	// otherwise completes "Without the permission to ...,".
	otherwise string
	// otherService marks an API that a runner in a private network may have no route to.
	otherService bool
}

// otherServicePatience bounds such a check.
const otherServicePatience = 30 * time.Second

// skips holds the checks that a run has given up, so that no later pass waits for them again.
type skips struct {
	mu           sync.Mutex
	byPermission map[string]wait.Problem
}

// try makes a check, unless it has been given up.
func (s *skips) try(ctx context.Context, c check, do func(context.Context) error) error {
	if s.has(c) {
		return nil
	}
	limited := ctx
	if c.otherService {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, otherServicePatience)
		defer cancel()
	}
	err := do(limited)
	_, noRoute := errors.AsType[*net.OpError](err)
	problem := wait.Problem{Code: kube.Skipped, Cause: c.otherwise}
	switch {
	case err == nil, ctx.Err() != nil:
		return err
	case wait.LacksAWSPermission(err):
		problem.Object = "Without the permission " + c.permission + ","
		problem.Remedy = "Grant the policies in examples/permissions again. Until then the run goes on without these checks."
	case c.otherService && (noRoute || limited.Err() != nil):
		problem.Object = "Since " + c.permission + " got no answer,"
		problem.Remedy = "Give the runner a route to that service, or set its address in aws.endpoints."
	default:
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byPermission == nil {
		s.byPermission = map[string]wait.Problem{}
	}
	s.byPermission[c.permission] = problem
	return nil
}

func (s *skips) has(c check) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, skipped := s.byPermission[c.permission]
	return skipped
}

func (s *skips) problems() (problems wait.Problems) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, permission := range slices.Sorted(maps.Keys(s.byPermission)) {
		problems = append(problems, s.byPermission[permission])
	}
	return problems
}
