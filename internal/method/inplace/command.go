package inplace

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout"
)

// longestCommand is the limit on a command's words and variables once they are quoted. They reach the host in one variable,
// of which Linux allows 128 KiB.
const longestCommand = 100 << 10

// Command is what renews a host.
type Command rollout.Command

func (c Command) digest(salt string) string {
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q %t", salt, c.Image, c.Quoted(), c.Reboot)))
}

// runID names one run of the command, on the host and on its Node.
func (c Command) runID(record string) string { return "run-" + c.digest(record) }

// Quoted is the lines of shell that set the command's variables and leave its words in "$@". They hold all of the user's text.
func (c Command) Quoted() string {
	var lines strings.Builder
	for _, name := range slices.Sorted(maps.Keys(c.Environment)) {
		lines.WriteString("export " + shellescape.Quote(name+"="+c.Environment[name]) + "\n")
	}
	return lines.String() + "set -- " + shellescape.QuoteCommand(c.Words) + "\n"
}

// Validate finds the arguments that the method cannot use.
func Validate(spec rollout.Spec) []rollout.Invalid {
	if spec.Command == nil {
		return []rollout.Invalid{{Argument: "method", Detail: "in_place needs the argument in_place, with an image and a command."}}
	}
	if spec.Criteria.FollowGroups() {
		return []rollout.Invalid{{
			Argument: "method", Detail: "No command changes what an instance was launched from. Remove launch_template_drift and image_drift.",
		}}
	}
	if size := len(Command(*spec.Command).Quoted()); size > longestCommand {
		detail := fmt.Sprintf("Its command and environment take %d bytes once quoted, and the limit is %d. Move text into the image.", size, longestCommand)
		return []rollout.Invalid{{Argument: "in_place", Detail: detail}}
	}
	return nil
}
