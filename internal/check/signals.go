package check

import (
	"context"
	"time"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// answerWithin keeps a signal that hangs from holding up the rest of a roll.
const answerWithin = 20 * time.Second

// Signals is how alarms and queries are reached.
type Signals struct {
	Kube *kube.Client
	// Alarm reads one by its name or ARN, and connects to AWS on first use.
	Alarm   func(ctx context.Context, nameOrARN string) (Alarm, error)
	Servers []Server
}

// Answers asks each signal once, however many nodes depend on it. Each look at the cluster has its own.
type Answers struct {
	Signals

	mu    wait.Mutex
	asked map[question]Result
}

type question struct {
	name, alarm string
	Prometheus
}

// Of reads an alarm or runs a query. Its only error is that of ctx, since no answer is a result too.
func (a *Answers) Of(ctx context.Context, c Check) (Result, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	key, ask := question{name: c.Name, alarm: c.Alarm}, a.alarm
	if c.Prometheus != nil {
		key.Prometheus, ask = *c.Prometheus, a.query
	}
	if a.asked == nil {
		a.asked = map[question]Result{}
	}
	if _, known := a.asked[key]; !known {
		limited, cancel := context.WithTimeout(ctx, answerWithin)
		defer cancel()
		a.asked[key] = ask(limited, c)
	}
	return a.asked[key], ctx.Err()
}
