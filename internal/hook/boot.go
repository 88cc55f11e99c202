package hook

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/distribution/reference"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// MaxScriptBytes is all the user data that EC2 takes.
const MaxScriptBytes = 16 << 10

// runtimeUnits are the units that a hook with an image needs, and so cannot precede.
var runtimeUnits = []string{"containerd.service", "docker.service"}

// Boot is a hook that systemd runs at every boot.
type Boot struct {
	Name string
	// Image is empty for a command that runs on the host itself.
	Image       string
	Command     []string
	Environment map[string]string
	// Runtime is empty when the host is to choose.
	Runtime cri.Runtime
	// Before and Requires are systemd units.
	Before, Requires []string
	// Required keeps the units in Before from starting when the hook fails.
	Required bool
	Timeout  time.Duration
}

// UnitName is the name of the hook's systemd service.
func (b Boot) UnitName() string { return prefix + b.Name + ".service" }

// Render returns the unit, which needs no other file, and a script that installs and starts it. Both are ASCII.
func (b Boot) Render() (unit, script string, err error) {
	if err := b.check(); err != nil {
		return "", "", err
	}
	start, err := b.execStart()
	if err != nil {
		return "", "", err
	}
	// Wants, since Requires would run the hook again whenever the runtime restarts.
	wants := []string{"network-online.target"}
	after := slices.Concat(wants, b.Requires)
	switch {
	case b.Image == "":
	case b.Runtime == "":
		after = append(after, runtimeUnits...)
	default:
		wants, after = append(wants, string(b.Runtime)+".service"), append(after, string(b.Runtime)+".service")
	}
	var requiredBy []string
	if b.Required {
		requiredBy = b.Before
	}
	unit = "[Unit]\nDescription=kubecycle hook " + b.Name + "\n" +
		units("Wants", wants) + units("Requires", b.Requires) + units("After", after) + units("Before", b.Before) +
		fmt.Sprintf("\n[Service]\nType=oneshot\nRemainAfterExit=yes\nTimeoutStartSec=%d\nExecStart=%s\n", (b.Timeout+time.Second-1)/time.Second, start) +
		"\n[Install]\nWantedBy=multi-user.target\n" + units("RequiredBy", requiredBy)
	// No line of the unit can be the delimiter: users' text has its newlines escaped, and is indented.
	script = fmt.Sprintf(`#!/bin/sh
set -eu
(umask 077 && cat >/etc/systemd/system/%[1]s) <<'END_OF_UNIT'
%[2]sEND_OF_UNIT
systemctl daemon-reload
systemctl reenable %[1]s
systemctl restart %[1]s
`, b.UnitName(), unit)
	if len(script) > MaxScriptBytes {
		return "", "", wait.Problem{
			Code:   "script_too_long",
			Object: "The script", Cause: fmt.Sprintf("has %d bytes, and EC2 takes %d of user data", len(script), MaxScriptBytes),
			Remedy: "Move long text from command and environment into the image.",
		}
	}
	return unit, script, nil
}

func (b Boot) check() error {
	var problems wait.Problems
	switch {
	case b.Image == "" && len(b.Command) == 0:
		problems = append(problems, wait.Problem{
			Code: "hook_empty", Object: "The hook", Cause: "has nothing to run", Remedy: "Set image, command or both.",
		})
	case b.Image == "" && b.Runtime != "":
		problems = append(problems, wait.Problem{
			Code: "runtime_without_image", Object: "The hook", Cause: "names a runtime and no image",
			Remedy: "Set image, or remove runtime.",
		})
	}
	for _, unit := range b.Before {
		if slices.Contains(b.Requires, unit) {
			problems = append(problems, wait.Problem{
				Code: "unit_order_conflict", Object: unit, Cause: "is in both before and requires",
				Remedy: "Remove it from one of them.",
			})
		} else if b.Image != "" && slices.Contains(runtimeUnits, unit) {
			problems = append(problems, wait.Problem{
				Code:   "container_too_early",
				Object: "A container", Cause: "cannot run before " + unit, Remedy: "Leave out image, so that command runs on the host itself.",
			})
		}
	}
	return problems.Err()
}

func units(setting string, names []string) string {
	if len(names) == 0 {
		return ""
	}
	return setting + "=" + strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), " ") + "\n"
}

// execStart is one shell script, a statement or a word on each line. systemd joins the lines with spaces.
func (b Boot) execStart() (string, error) {
	var lines, words []string
	if b.Image == "" {
		for _, name := range slices.Sorted(maps.Keys(b.Environment)) {
			lines = append(lines, "export "+shellescape.Quote(name+"="+b.Environment[name])+";")
		}
		lines = append(lines, "exec")
	} else {
		image, err := reference.ParseDockerRef(b.Image) // ctr takes only full names
		if err != nil {
			return "", fmt.Errorf("read the image name: %w", err)
		}
		lines = append(b.launcher(image.String()), `exec "$@"`)
		environment := inContainer(b.Environment)
		for _, name := range slices.Sorted(maps.Keys(environment)) {
			words = append(words, "--env "+shellescape.Quote(name+"="+environment[name]))
		}
		words = append(words, `"$image" $id`)
	}
	for _, word := range b.Command {
		words = append(words, shellescape.Quote(word))
	}
	for _, word := range words {
		lines = append(lines, "  "+word)
	}
	for i, line := range lines {
		lines[i] = escapeForSystemd(line)
	}
	return `/bin/sh -euc "\` + "\n  " + strings.Join(lines, " \\\n  ") + `"`, nil
}

// launcher leaves the start of the runtime's command line in "$@", and in $id what ctr wants after the image.
func (b Boot) launcher(image string) []string {
	// Docker appends a command to the ENTRYPOINT, while ctr and Kubernetes replace it.
	entrypoint := ""
	if len(b.Command) > 0 {
		entrypoint = " --entrypoint="
	}
	// A crash leaves a container behind, whose name would block the next run.
	docker := []string{
		`docker image inspect $image >/dev/null 2>&1 || retry docker pull $image;`,
		`docker rm --force $name >/dev/null 2>&1 || true;`,
		`id=; set -- docker run --rm --name $name --privileged --net=host` + entrypoint,
		`  -v /:/rootfs:rslave -v /run/systemd:/run/systemd -v /var/run/dbus:/var/run/dbus;`,
	}
	containerd := []string{
		`ctr='ctr --namespace k8s.io';`,
		`$ctr images list --quiet | grep -Fx $image >/dev/null ||`,
		`  retry $ctr images pull --hosts-dir /etc/containerd/certs.d $image >/dev/null;`,
		`for kind in 'tasks rm --force' 'containers rm' 'snapshots rm'; do $ctr $kind $name >/dev/null 2>&1 || true; done;`,
		`id=$name; set -- $ctr run --rm --privileged --net-host --mount type=bind,src=/,dst=/rootfs,options=rbind:rslave`,
		`  --mount type=bind,src=/run/systemd,dst=/run/systemd,options=rbind:rprivate`,
		`  --mount type=bind,src=/var/run/dbus,dst=/var/run/dbus,options=rbind:rprivate;`,
	}
	start := []string{
		"set -f; name=" + prefix + b.Name + "; image=" + shellescape.Quote(image) + "; mkdir -p /var/run/dbus;",
		`retry() { for pause in 2 5 15; do "$@" && return; sleep $pause; done; "$@"; };`,
	}
	switch b.Runtime {
	case cri.Docker:
		return slices.Concat(start, docker)
	case cri.Containerd:
		return slices.Concat(start, containerd)
	}
	// Docker hosts run containerd too, and containerd hosts may have Docker installed and off.
	return slices.Concat(start,
		[]string{"if systemctl -q is-active docker || systemctl -q is-enabled docker 2>/dev/null || ! command -v ctr >/dev/null; then"},
		indented("systemctl start docker;", docker), []string{"else"}, indented("systemctl start containerd;", containerd), []string{"fi;"})
}

func indented(first string, rest []string) []string {
	lines := append([]string{first}, rest...)
	for i := range lines {
		lines[i] = "  " + lines[i]
	}
	return lines
}

// escapeForSystemd keeps text literal inside a double-quoted word of ExecStart.
func escapeForSystemd(text string) string {
	var escaped strings.Builder
	for _, c := range []byte(text) {
		switch {
		case c == '$', c == '%':
			escaped.Write([]byte{c, c})
		case c == '"', c == '\\':
			escaped.Write([]byte{'\\', c})
		case c == '\n':
			escaped.WriteString(`\n`)
		case c < ' ', c > '~':
			fmt.Fprintf(&escaped, `\x%02x`, c)
		default:
			escaped.WriteByte(c)
		}
	}
	return escaped.String()
}
