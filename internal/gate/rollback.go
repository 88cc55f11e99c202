package gate

import (
	"context"
	"slices"
)

// Unquiet returns the alarms and queries among the definitions that do not pass now.
func Unquiet(ctx context.Context, cluster Cluster, definitions []Definition) (unquiet []Definition, _ error) {
	for _, definition := range definitions {
		c, ok := userCheckIn(definition)
		if !ok || !definition.IsSignal() || slices.Contains(unquiet, definition) {
			continue
		}
		result, err := cluster.Signals.Of(ctx, c)
		if err != nil {
			return nil, err
		}
		if len(result.Problems) > 0 {
			unquiet = append(unquiet, definition)
		}
	}
	return unquiet, nil
}

// ForRollback leaves out the soaks, and the signals that were unquiet as it began.
func ForRollback(definitions, unquiet []Definition) []Definition {
	return slices.DeleteFunc(slices.Clone(definitions), func(definition Definition) bool {
		return Soaks([]Definition{definition}) || slices.Contains(unquiet, definition)
	})
}
