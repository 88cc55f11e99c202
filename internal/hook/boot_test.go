package hook_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/hook"
)

func render(t *testing.T, boot hook.Boot) (unit, script string) {
	t.Helper()
	unit, script, err := boot.Render()
	require.NoError(t, err)
	return unit, script
}

func TestUsersTextStaysTextInTheUnitAndTheScript(t *testing.T) {
	unit, script := render(t, hook.Boot{
		Name: "odd", Command: []string{"echo", "", ";", "$HOME 100%", "a\\", "it's \"é\"", "\nEND_OF_UNIT\n[Service]\n"},
		Environment: map[string]string{"B": "`id`", "A": ""},
		Before:      []string{"kubelet.service"}, Requires: []string{"data.mount"}, Required: true, Timeout: 1500 * time.Millisecond,
	})
	require.Equal(t, `[Unit]
Description=kubecycle hook odd
Wants=network-online.target
Requires=data.mount
After=data.mount network-online.target
Before=kubelet.service

[Service]
Type=oneshot
RemainAfterExit=yes
TimeoutStartSec=2
ExecStart=/bin/sh -euc "\
  export A=; \
  export 'B=`+"`id`"+`'; \
  exec \
    echo \
    '' \
    ';' \
    '$$HOME 100%%' \
    'a\\' \
    'it'\"'\"'s \"\xc3\xa9\"' \
    '\nEND_OF_UNIT\n[Service]\n'"

[Install]
WantedBy=multi-user.target
RequiredBy=kubelet.service
`, unit)
	_, quoted, _ := strings.Cut(script, "<<'END_OF_UNIT'\n")
	written, _, _ := strings.Cut(quoted, "\nEND_OF_UNIT\n")
	require.Equal(t, unit, written+"\n")
}

func TestRenderingIsDeterministic(t *testing.T) {
	boot := hook.Boot{Name: "many", Image: "busybox", Environment: map[string]string{}, Before: []string{"a.service", "b.service"}}
	for i := range 50 {
		boot.Environment[fmt.Sprint("NAME", i)] = "value"
	}
	_, first := render(t, boot)
	boot.Before = []string{"b.service", "a.service", "b.service"}
	for range 20 {
		_, again := render(t, boot)
		require.Equal(t, first, again)
	}
}

func TestImagesGetTheFullNamesThatCtrNeeds(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("a", 64)
	for short, full := range map[string]string{
		"busybox": "docker.io/library/busybox:latest", "org/img": "docker.io/org/img:latest", "host:5000/img": "host:5000/img:latest",
		"example.com/img:1": "example.com/img:1", "busybox:1" + digest: "docker.io/library/busybox" + digest,
	} {
		unit, _ := render(t, hook.Boot{Name: "short", Image: short})
		require.Contains(t, unit, " image="+full+";")
	}
}

func TestAUnitWaitsForItsRuntimeAndStartsNoOther(t *testing.T) {
	for runtime, ordering := range map[cri.Runtime]string{
		cri.Docker:     "Wants=docker.service network-online.target\nAfter=docker.service network-online.target\n",
		cri.Containerd: "Wants=containerd.service network-online.target\nAfter=containerd.service network-online.target\n",
		"":             "Wants=network-online.target\nAfter=containerd.service docker.service network-online.target\n",
	} {
		unit, _ := render(t, hook.Boot{Name: "ordered", Image: "busybox", Runtime: runtime})
		require.Contains(t, unit, ordering)
	}
}

func TestABootHookThatCannotWorkIsRefused(t *testing.T) {
	for message, boot := range map[string]hook.Boot{
		"has nothing to run":                   {},
		"names a runtime and no image":         {Command: []string{"true"}, Runtime: cri.Docker},
		"cannot run before containerd.service": {Image: "busybox", Before: []string{"containerd.service"}},
		"is in both before and requires":       {Image: "busybox", Before: []string{"a.service"}, Requires: []string{"a.service"}},
		"EC2 takes 16384 of user data":         {Command: []string{strings.Repeat("x", hook.MaxScriptBytes)}},
	} {
		_, _, err := boot.Render()
		require.ErrorContains(t, err, message)
	}
}
