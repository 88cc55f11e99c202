package check

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

func TestInputAsPeopleTypeIt(t *testing.T) {
	service := func(text string) (string, error) {
		parsed, err := ParseService(text)
		return parsed.String(), err
	}
	const arn = "arn:aws:cloudwatch:eu-west-1:123456789012:alarm:a: b"
	for _, test := range []struct {
		parse             func(string) (string, error)
		text, want, fault string
	}{
		{parse: ParseAlarm, text: " Checkout 5xx\r\n", want: "Checkout 5xx"},
		{parse: ParseAlarm, text: arn, want: arn},
		{parse: ParseAlarm, text: "arn:aws:sns:eu-west-1:123456789012:alarm:a", fault: "is not the name or ARN"},
		{parse: ParseAlarm, text: " ", fault: "is not the name or ARN"},
		{parse: ParseURL, text: " HTTPS://Prometheus.example.com:443/Prefix/\n", want: "https://prometheus.example.com/Prefix"},
		{parse: ParseURL, text: "http://[::1]:9090/api/v1/query", want: "http://[::1]:9090"},
		{parse: ParseURL, text: "prometheus:9090", fault: "is not an address"},
		{parse: ParseURL, text: "https://ops:secret@example.com", fault: "provider block"},
		{parse: ParseURL, text: "https://ops:se/cret@example.com", fault: "provider block"},
		{parse: ParseURL, text: "https://example.com?token=secret", fault: "provider block"},
		{parse: service, text: "monitoring/prometheus:9090\n", want: "monitoring/prometheus:9090"},
		{parse: service, text: "monitoring/https:prometheus:web/a/b/", want: "monitoring/https:prometheus:web/a/b"},
		{parse: service, text: "monitoring/prometheus", fault: "namespace/name:port"},
		{parse: service, text: "monitoring/prometheus:9090/../../secrets", fault: "namespace/name:port"},
		{parse: ParseQuery, text: "up\r\n  == 0\r\n", want: "up\n  == 0"},
		{parse: ParseQuery, text: "limitk(1, up == 0)", want: "limitk(1, up == 0)"},
		{parse: ParseQuery, text: "up ==", fault: "is not PromQL: 1:6"},
		{parse: ParseQuery, text: "", fault: "no expression found"},
		{parse: ParseQuery, text: "up[5m]", fault: "gives a range vector"},
		{parse: ParseQuery, text: "scalar(up)", fault: "gives a scalar"},
		{parse: ParseQuery, text: strings.Repeat("a", LongestText+1), fault: "limit of 4096"},
	} {
		got, err := test.parse(test.text)
		if test.fault == "" {
			require.NoError(t, err, test.text)
			require.Equal(t, test.want, got)
			continue
		}
		require.ErrorContains(t, err, test.fault, test.text)
		require.NotContains(t, err.Error(), "cret")
	}
}

func TestWhatBecameOfAJob(t *testing.T) {
	in := func(phase corev1.PodPhase, reason string, state corev1.ContainerState) *corev1.Pod {
		return &corev1.Pod{Status: corev1.PodStatus{Phase: phase, Reason: reason, ContainerStatuses: []corev1.ContainerStatus{{Name: container, State: state}}}}
	}
	exited := func(code int32) corev1.ContainerState {
		return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code, Message: "token=secret"}}
	}
	pulling := in(corev1.PodPending, "", corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}})
	for name, test := range map[string]struct {
		job             Job
		pod             *corev1.Pod
		overdue, failed bool
		want            string
	}{
		"beside a sidecar":     {pod: in(corev1.PodRunning, "", exited(0))},
		"it failed":            {pod: in(corev1.PodFailed, "", exited(3)), failed: true, want: "exit code 3 ().\nIts log ends:\n  token=secret"},
		"with secrets":         {job: Job{EnvironmentSecrets: []string{"a"}}, pod: in(corev1.PodFailed, "", exited(3)), failed: true, want: "not shown"},
		"with a token":         {job: Job{ServiceAccount: "a"}, pod: in(corev1.PodFailed, "", exited(3)), failed: true, want: "not shown"},
		"the node is full":     {pod: in(corev1.PodFailed, "OutOfpods", corev1.ContainerState{}), failed: true, want: "refuses its pod: OutOfpods"},
		"its image is missing": {pod: pulling, want: "ImagePullBackOff"},
		"for too long":         {pod: pulling, overdue: true, failed: true, want: "ImagePullBackOff"},
		"admission refuses it": {overdue: true, failed: true, want: "it has no pod"},
	} {
		result := Check{Name: "smoke", Job: &test.job}.judgeJob("a", test.pod, test.overdue)
		require.Equal(t, test.failed, result.Failed, name)
		require.Equal(t, test.want != "", len(result.Problems) > 0, name)
		require.Contains(t, result.Problems.Error(), test.want, name)
		require.Equal(t, strings.Contains(test.want, "secret"), strings.Contains(result.Problems.Error(), "secret"), name)
	}
}
