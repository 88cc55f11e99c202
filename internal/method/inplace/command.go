package inplace

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
)

// LongestCommand is the limit on a command's words and variables once they are quoted. They reach the host in one variable,
// of which Linux allows 128 KiB.
const LongestCommand = 100 << 10

// Command is what renews a host.
type Command struct {
	Image       string
	Words       []string
	Environment map[string]string
	Reboot      bool

	// A change to these runs the command again nowhere.
	PullSecrets []string
	SetLabels   map[string]string
}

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
