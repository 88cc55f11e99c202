package record

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Stored is what the ConfigMap holds.
type Stored map[string]json.RawMessage

// Decode reads every record. One that it cannot read is a problem, unless accepted.
func (s Stored) Decode(accepted []string) (records []Record, unreadable wait.Problems) {
	for _, key := range slices.Sorted(maps.Keys(s)) {
		id := strings.TrimPrefix(key, keyPrefix)
		decoded, err := decode(key, s[key])
		records = append(records, decoded...)
		if err != nil && !slices.Contains(accepted, id) {
			unreadable = append(unreadable, cannotRead(id, err))
		}
	}
	return records, unreadable
}

// formatError is the format of a record that a later release has written.
type formatError int

func (e formatError) Error() string {
	return fmt.Sprintf("has format %d, and this release reads up to %d", int(e), Format)
}

func decode(key string, text json.RawMessage) ([]Record, error) {
	record := Record{ID: strings.TrimPrefix(key, keyPrefix)}
	err := json.Unmarshal(text, &record)
	switch {
	case record.Format > Format:
		return nil, formatError(record.Format)
	case strings.HasPrefix(key, batchPrefix):
		return fromBatch(key, text)
	case err != nil:
		return nil, err
	case record.Format != Format || record.String() == "":
		return nil, errors.New("it names no node or format")
	}
	return []Record{record}, nil
}

func cannotRead(id string, err error) wait.Problem {
	object := "Record " + id + " in ConfigMap kube-system/" + ConfigMap
	if _, tooNew := errors.AsType[formatError](err); tooNew {
		return wait.Problem{Code: "record_too_new", Object: object, Cause: err.Error(), Remedy: "Finish that roll with the release that began it, or a later one."}
	}
	return wait.Problem{Code: "record_unreadable", Object: object, Cause: "cannot be read: " + err.Error(), Remedy: AcceptRemedy(id)}
}

// AcceptRemedy says how to close records whatever their gates say.
func AcceptRemedy(ids ...string) string {
	return fmt.Sprintf(`To go on regardless, set accept_failure = ["%s"], or KUBECYCLE_ACCEPT_FAILURE=%s.`,
		strings.Join(ids, `", "`), strings.Join(ids, ","))
}
