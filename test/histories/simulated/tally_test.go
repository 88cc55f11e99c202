package simulated

import (
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/test/fakeapi"
	"github.com/kubecycle/terraform-provider-kubecycle/test/histories"
)

// tally counts what the histories have reached, as seen from outside the provider.
type tally map[string]int

func (t tally) add(kind string) { t[kind]++ }

// mustReach is every kind that a run of the histories proves nothing without.
var mustReach = []string{
	"step surge", "step drain", "step renew", "step verify", "step terminate", "step parked",
	"cordon", "evict a pod from", "restart a DaemonSet pod on", "detach", "run a command on", "terminate",
	"nodes side by side", "a replacement pod started first", "an eviction refused", "a hostname label removed", "a surge by karpenter",
	"failure of node_ready", "failure of replacement_joined", "failure of up_to_date", "failure of daemonset_ready",
	"failure of workloads_recovered", "failure of command_succeeded", "failure of renewed_nodes_work", "a node held",
	"kill", "Ctrl-C", "freeze", "a lost reply",
	"a killed run finished", "a failed run finished", "a failed replacement repaired", "a record accepted", "a guard that succeeds", "a bad node rolled back",
}

// storedRecord is the part of a record that tells how far it has come.
type storedRecord struct {
	Step, Method, Repairs string
	Surge, RolledBack     bool
	Failure               struct{ Gate string }
}

func (w *world) records() map[string]storedRecord {
	records := map[string]storedRecord{}
	if stored := fakeapi.Get[*corev1.ConfigMap](w.store, metav1.NamespaceSystem, "kubecycle-rollout"); stored != nil {
		for key, text := range stored.Data {
			var record storedRecord
			_ = json.Unmarshal([]byte(text), &record) // one that cannot be read fails the run
			records[strings.TrimPrefix(key, "node.")] = record
		}
	}
	return records
}

func (w *world) tallyRecords() {
	draining := 0
	for _, record := range w.records() {
		w.reached.add("step " + record.Step)
		if record.Failure.Gate != "" {
			w.reached.add("failure of " + record.Failure.Gate)
		}
		if record.Repairs != "" {
			w.reached.add("a failed replacement repaired")
		}
		if record.RolledBack && record.Step == "drain" {
			w.reached.add("a bad node rolled back")
		}
		if record.Surge {
			w.reached.add("a surge by " + record.Method)
		}
		if record.Step == "drain" {
			draining++
		}
	}
	if draining > 1 {
		w.reached.add("nodes side by side")
	}
}

// tallySuccess counts what a run that has succeeded did about the records that it found.
func (w *world) tallySuccess(run histories.Run, found map[string]storedRecord) {
	if run.Guard {
		w.reached.add("a guard that succeeds")
	}
	left := w.records()
	for id, record := range found {
		switch _, open := left[id]; {
		case open:
		case slices.Contains(run.Accept, id):
			w.reached.add("a record accepted")
		case record.Failure.Gate != "":
			w.reached.add("a failed run finished")
		default:
			w.reached.add("a killed run finished")
		}
	}
}
