package sweep

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/aws/smithy-go"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

const stillBlocked = "Remove what is not the sweep's to delete, or raise the timeout if AWS is only slow, then run again."

// Run acts on the scope's findings, and repeats until a pass finds none. It returns those that it acted on.
func Run(ctx context.Context, client *cloud.Client, scope Scope) (Findings, error) {
	s := &sweeper{client: client, scope: scope, acted: sets.New[string]()}
	err := wait.Until(ctx, 0, s.pass)
	return s.done, err
}

type sweeper struct {
	client *cloud.Client
	scope  Scope

	mu    sync.Mutex
	acted sets.Set[string]
	done  Findings
}

func (s *sweeper) pass(ctx context.Context) (wait.Problems, error) {
	found, err := Find(ctx, s.client, s.scope)
	findings := found.Of(Everything)
	if len(findings) == 0 {
		return nil, err
	}
	var left wait.Problems
	for _, k := range kinds() {
		problems, err := wait.Gather(ctx, findings.Where(func(f Finding) bool { return f.Kind == k.name }),
			func(ctx context.Context, f Finding) (wait.Problems, error) { return s.settle(ctx, k, f) })
		if err != nil {
			return nil, err
		}
		left = append(left, problems...)
	}
	if err := findings.Refusals().Err(); err != nil {
		return nil, err
	}
	if len(left) == 0 {
		left = wait.Problems{findings[0].problem("sweep_unfinished",
			"and "+wait.Count(len(findings)-1, "other")+" were still there, or had come back, at the last look",
			"Stop whatever recreates them, or raise the timeout, then run again.")}
	}
	return left, nil
}

func (s *sweeper) settle(ctx context.Context, k kind, f Finding) (wait.Problems, error) {
	if len(f.waitsFor) > 0 {
		return wait.Problems{f.problem("sweep_waiting", "still waits for "+wait.Names(f.waitsFor), stillBlocked)}, nil
	}
	if !f.isChange() {
		return nil, nil
	}
	err := k.delete(ctx, s.client, f)
	if err == nil {
		s.note(f)
	}
	switch {
	case err == nil, wait.HasAWSCode(err, k.gone...):
		return nil, nil
	case refusedForNow(err) != "":
		return wait.Problems{f.problem("still_in_use", "is still in use: "+refusedForNow(err), stillBlocked)}, nil
	}
	return nil, f.failure(err)
}

func (s *sweeper) note(f Finding) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.acted.Has(f.ID) {
		s.acted.Insert(f.ID)
		s.done = append(s.done, f)
	}
}

func (f Finding) isChange() bool { return f.Verdict == Delete || f.Verdict == DeleteOnTermination }

func (f Finding) failure(err error) error { return fmt.Errorf("%s: %w", Findings{f}.Lines()[0], err) }

// refusedForNow returns AWS's reason. For an attached interface EC2 has no code of its own, only the text.
func refusedForNow(err error) string {
	refusal, ok := errors.AsType[smithy.APIError](err)
	inUse := wait.HasAWSCode(err,
		"DependencyViolation", "ResourceInUse", "InvalidNetworkInterface.InUse", "IncorrectState", "VolumeInUse", "DeleteConflict")
	if inUse || ok && refusal.ErrorCode() == "InvalidParameterValue" && strings.Contains(refusal.ErrorMessage(), "in use") {
		return refusal.ErrorCode() + ": " + refusal.ErrorMessage()
	}
	return ""
}

// Rehearse asks AWS whether each kind of change would be permitted, for the kinds that have a dry run.
func Rehearse(ctx context.Context, client *cloud.Client, findings Findings) error {
	tried := sets.New[string]()
	for _, f := range findings {
		change, dryRun := string(f.Kind)+string(f.Verdict), kindOf(f.Kind).dryRun
		if dryRun == nil || !f.isChange() || tried.Has(change) {
			continue
		}
		tried.Insert(change)
		if err := dryRun(ctx, client, f); wait.DeniedByAWS(err) {
			return f.failure(err)
		}
	}
	return nil
}
