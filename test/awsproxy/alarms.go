package awsproxy

import (
	"maps"
	"net/http"
	"slices"
	"sync"

	"github.com/fxamacker/cbor/v2"
)

// Alarms are CloudWatch's. The Go SDK asks for them in CBOR, which moto does not speak.
type Alarms struct {
	mu     sync.Mutex
	byName map[string]alarm
}

type alarm struct {
	AlarmName, AlarmArn, StateValue, StateReason string
	EvaluationState                              string `cbor:",omitempty"`
	kind                                         string
}

// AlarmARN is that of an alarm in the lab's account.
func AlarmARN(name string) string {
	return "arn:aws:cloudwatch:" + Region + ":" + Account + ":alarm:" + name
}

// Set creates a metric alarm, or changes its state: OK, ALARM or INSUFFICIENT_DATA.
func (a *Alarms) Set(name, state string) { a.set(name, state, "MetricAlarm") }

// SetComposite is Set for a composite alarm.
func (a *Alarms) SetComposite(name, state string) { a.set(name, state, "CompositeAlarm") }

// SetEvaluation says of an alarm that its evaluation is incomplete, as with PARTIAL_DATA, until its state is set again.
func (a *Alarms) SetEvaluation(name, state string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	changed := a.byName[name]
	changed.EvaluationState = state
	a.byName[name] = changed
}

func (a *Alarms) set(name, state, kind string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.byName[name] = alarm{AlarmName: name, AlarmArn: AlarmARN(name), StateValue: state, StateReason: "The lab set it to " + state + ".", kind: kind}
}

func (a *Alarms) forget() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.byName = map[string]alarm{}
}

// layer answers as AWS documents: a name that does not exist is no error, and only metric alarms come unasked.
func (a *Alarms) layer(call *Call, next Handler) Reply {
	if call.Action != "DescribeAlarms" {
		return next(call)
	}
	asked := struct{ AlarmNames, AlarmTypes []string }{AlarmTypes: []string{"MetricAlarm"}}
	if err := cbor.Unmarshal(call.Body, &asked); err != nil {
		return call.Broken(err)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	found := map[string][]alarm{}
	for _, name := range slices.Sorted(maps.Keys(a.byName)) {
		if each := a.byName[name]; slices.Contains(asked.AlarmNames, name) && slices.Contains(asked.AlarmTypes, each.kind) {
			found[each.kind+"s"] = append(found[each.kind+"s"], each)
		}
	}
	return inCBOR(http.StatusOK, found)
}

func inCBOR[T any](status int, content T) Reply {
	body, _ := cbor.Marshal(content) // it holds only text
	return Reply{Status: status, Header: http.Header{"Smithy-Protocol": {"rpc-v2-cbor"}, "Content-Type": {"application/cbor"}}, Body: body}
}
