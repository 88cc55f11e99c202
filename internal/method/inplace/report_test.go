package inplace

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestReportOf(t *testing.T) {
	state := func(text string) string { return `containerStatuses: [{name: deliver, state: {` + text + `}}]` }
	for status, want := range map[string]report{
		`phase: Pending`: {},
		state(`waiting: {reason: ContainerCreating}`):                    {},
		state(`running: {}`):                                             {},
		state(`terminated: {message: "0 boot-1\n"}`):                     {exit: "0", boot: "boot-1"},
		state(`terminated: {message: "42 \n0 looks-like-one\n"}`):        {exit: "42", log: "0 looks-like-one\n"},
		state(`terminated: {message: "none boot-1\nhalf"}`):              {exit: "none", boot: "boot-1", log: "half"},
		state(`terminated: {exitCode: 137}`):                             {lost: true},
		state(`terminated: {exitCode: 255, message: "0 from the log"}`):  {lost: true},
		state(`terminated: {exitCode: 127, message: "no\nchroot"}`):      {lost: true, trouble: "exit code 127: no chroot"},
		state(`terminated: {exitCode: 0}`):                               {lost: true, trouble: "exit code 0: "},
		state(`waiting: {reason: ImagePullBackOff, message: not found}`): {trouble: "ImagePullBackOff: not found"},
		`{phase: Failed, reason: OutOfpods}`:                             {lost: true, trouble: "the kubelet refuses it: OutOfpods"},
	} {
		pod := Command{}.pod(&corev1.Node{}, "run")
		require.NoError(t, yaml.Unmarshal([]byte(status), &pod.Status))
		require.Equal(t, want, reportOf(pod), status)
	}
}

func TestOnlyAnotherRecordOrCommandIsAnotherRun(t *testing.T) {
	base := Command{Image: "a", Words: []string{"b c"}}
	ids := map[string]bool{base.runID("1"): true, base.runID("2"): true}
	for _, other := range []Command{
		{Image: "z", Words: base.Words}, {Image: "a", Words: []string{"b", "c"}}, {Image: "a", Words: base.Words, Reboot: true},
		{Image: "a", Words: base.Words, Environment: map[string]string{"A": ""}},
		{Image: "a", Words: base.Words, SetLabels: map[string]string{"a": "b"}, PullSecrets: []string{"registry"}},
	} {
		ids[other.runID("1")] = true
	}
	require.Len(t, ids, 6)
}
