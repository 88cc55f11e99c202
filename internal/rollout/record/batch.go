package record

import (
	"encoding/json"
	"errors"
	"slices"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/drain"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/gate"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
)

const batchPrefix = "batch-"

// batch is format 1: the nodes that release 0.1.0 renewed together.
type batch struct {
	Method    string           `json:"method"`
	Pool      string           `json:"pool"`
	Members   []batchMember    `json:"members"`
	Since     Watermark        `json:"since"`
	Workloads []drain.Workload `json:"workloads"`
	Drained   bool             `json:"drained"`
	Failure   string           `json:"failure"`
	Suspects  []batchMember    `json:"suspects"`
	batchData
}

// batchData has the shape that its method still stores.
type batchData struct {
	Nodeless []string `json:"nodeless,omitempty"`
}

type batchMember struct {
	kube.NodeRef
	Instance  string `json:"instance"`
	Surge     bool   `json:"surge"`
	Ending    bool   `json:"ending"`
	Unfit     bool   `json:"unfit"`
	Discarded bool   `json:"discarded"`
}

func (m batchMember) ref() Ref { return Ref{NodeRef: m.NodeRef, Machine: m.Instance} }

// fromBatch gives each member a record. Its id is the same on every read.
func fromBatch(key string, stored json.RawMessage) ([]Record, error) {
	var b batch
	if err := json.Unmarshal(stored, &b); err != nil {
		return nil, err
	}
	if len(b.Members) == 0 {
		return nil, errors.New("it has no members")
	}
	data, err := json.Marshal(b.batchData)
	suspects := slices.DeleteFunc(b.Suspects, func(suspect batchMember) bool {
		return slices.ContainsFunc(b.Members, func(m batchMember) bool { return m.ref().Is(suspect.ref()) && m.Ending })
	})
	var records []Record
	for i, m := range b.Members {
		record := Record{
			Format: Format, ID: NewID(m.ref(), key), Ref: m.ref(), Method: b.Method, Pool: b.Pool, Stage: b.stageOf(m), Surge: m.Surge,
			// Only a method that works in place had no pools.
			InPlace: b.Pool == "", Renewed: m.Unfit, Since: b.Since, Data: data, Unspecified: true,
		}
		// One copy is enough, since no node starts while any record is open, and 200 would not fit.
		if i == 0 {
			record.Workloads = b.Workloads
		}
		switch {
		case m.Discarded && i > 0:
			record.Repairs = records[0].ID
		case (m.Surge || m.Ending) && len(suspects) > 0:
			record.Replacement, suspects = suspects[0].ref(), suspects[1:]
		}
		if b.Failure != "" && !m.Discarded {
			record.Failure = Failure{Gate: "unknown", Code: "gate_failed", Cause: b.Failure}
		}
		if b.Failure != "" || m.Unfit {
			record.Gates = []gate.Definition{gate.DaemonPodsReady()}
		}
		records = append(records, record)
	}
	return records, err
}

func (b batch) stageOf(m batchMember) Stage {
	switch {
	case m.Ending && m.Surge:
		return Terminate
	case m.Ending:
		return Renew
	case b.Drained:
		return Verify
	case m.Surge && len(b.Workloads) == 0:
		return Surge
	}
	return Drain
}
