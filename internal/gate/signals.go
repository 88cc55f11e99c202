package gate

import (
	"context"
	"encoding/json"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/check"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// The names of the gates that the user's checks ask for.
const (
	alarmGate      = "cloudwatch_alarm"
	queryGate      = "prometheus"
	jobGate        = "job"
	podNetworkGate = "pod_network"
)

// UserCheck asks for one of the user's checks.
func UserCheck(c check.Check) Definition {
	name := alarmGate
	switch {
	case c.Prometheus != nil:
		name = queryGate
	case c.Job != nil:
		name = jobGate
	case c.PodNetwork != nil:
		name = podNetworkGate
	}
	argument, _ := json.Marshal(c) // it holds only text and numbers
	return Definition{Name: name, Key: c.Name, Argument: string(argument)}
}

// IsSignal reports an alarm or a query.
func (d Definition) IsSignal() bool { return d.Name == alarmGate || d.Name == queryGate }

// IsUserCheck reports any of the user's checks.
func (d Definition) IsUserCheck() bool { return d.Key != "" }

// IsSameCheck reports two versions of one of the user's checks.
func (d Definition) IsSameCheck(other Definition) bool {
	return d.Key != "" && d.Key == other.Key && d.Name == other.Name
}

// userCheckIn is the reverse of UserCheck.
func userCheckIn(definition Definition) (c check.Check, ok bool) {
	return c, json.Unmarshal([]byte(definition.Argument), &c) == nil && UserCheck(c).Name == definition.Name
}

func userGate(name string, moment Moment, start func(check.Check) Check) Gate {
	return Gate{Name: name, At: moment, New: func(argument string) Check {
		definition := Definition{Name: name, Argument: argument}
		if c, ok := userCheckIn(definition); ok {
			return start(c)
		}
		return unusable(definition)
	}}
}

// signalBefore waits only for an answer that may yet come.
func signalBefore(name string) Gate {
	return userGate(name, BeforeStart, func(c check.Check) Check {
		return func(ctx context.Context, cluster Cluster, _ Subject) (wait.Problems, error) {
			return outcomeOf(cluster.Signals.Of(ctx, c))
		}
	})
}

// signalAfter fails when a signal that was quiet fires. One that has fired all along is waited for, since an alarm
// outlasts its cause by some minutes, and a revert must be able to pass.
func signalAfter(name string) Gate {
	return userGate(name, AfterMove, func(c check.Check) Check {
		wasQuiet := false
		return func(ctx context.Context, cluster Cluster, subject Subject) (wait.Problems, error) {
			result, err := cluster.Signals.Of(ctx, c)
			wasQuiet = wasQuiet || subject.SignalsWereQuiet || err == nil && len(result.Problems) == 0
			return outcomeOf(check.Result{Problems: result.Problems, Failed: result.Failed && wasQuiet}, err)
		}
	})
}

func outcomeOf(result check.Result, err error) (wait.Problems, error) {
	if err == nil && (result.Failed || result.Lasting) {
		return nil, Fails(result.Problems)
	}
	return result.Problems, err
}

// Firing is the verdict of the first alarm or query among the definitions that fires. One that gives no answer does not.
func Firing(ctx context.Context, cluster Cluster, definitions []Definition) Verdict {
	for _, definition := range definitions {
		c, ok := userCheckIn(definition)
		if !ok || !definition.IsSignal() {
			continue
		}
		if result, err := cluster.Signals.Of(ctx, c); err == nil && result.Failed {
			return Verdict{Gate: definition.Name, Problems: result.Problems, Final: true}
		}
	}
	return Verdict{}
}
