package forecast

import (
	"testing"

	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestWhetherTwoEvictionsFailAJob(t *testing.T) {
	const disrupted = "onPodConditions: [{type: DisruptionTarget}]"
	for job, fails := range map[string]bool{
		"spec: {backoffLimit: 2}":                            false,
		"spec: {backoffLimit: 1}":                            true,
		"{spec: {backoffLimit: 6}, status: {failed: 5}}":     true,
		"spec: {backoffLimit: 100, backoffLimitPerIndex: 0}": true,
		"spec: {backoffLimit: 0, podFailurePolicy: {rules: [{action: Ignore, " + disrupted + "}]}}":  false,
		"spec: {backoffLimit: 6, podFailurePolicy: {rules: [{action: FailJob, " + disrupted + "}]}}": true,

		"spec: {backoffLimit: 6, podFailurePolicy: {rules: [{action: FailJob, onExitCodes: {operator: In, values: [42]}}]}}":    false,
		"spec: {backoffLimit: 6, podFailurePolicy: {rules: [{action: FailJob, onExitCodes: {operator: NotIn, values: [42]}}]}}": true,
		"spec: {backoffLimit: 0, podFailurePolicy: {rules: [{action: Ignore, onExitCodes: {operator: In, values: [143]}}]}}":    true,
	} {
		var parsed batchv1.Job
		require.NoError(t, yaml.UnmarshalStrict([]byte(job), &parsed))
		require.Equal(t, fails, evictionFails(&parsed, &corev1.Pod{}, 2), job)
	}
}
