package kubectl

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/mitchellh/go-wordwrap"
	"golang.org/x/term"
	"k8s.io/apimachinery/pkg/util/duration"
)

// color is a parameter of the terminal's escape sequence.
type color string

const (
	plain  color = ""
	bold   color = "1"
	faint  color = "2"
	red    color = "31"
	green  color = "32"
	yellow color = "33"
	blue   color = "36"
)

// screen collects lines for a terminal, or for a pipe if its width is zero. All text goes through printable.
type screen struct {
	width, height int
	colors        bool
	lines         []string
}

func screenOf(out io.Writer) *screen {
	s := &screen{}
	if file, isFile := out.(*os.File); isFile && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		s.width, s.height, _ = term.GetSize(int(file.Fd())) // one of unknown size is written to like a pipe
		s.colors = os.Getenv("NO_COLOR") == ""
	}
	return s
}

// printable keeps text from the cluster from moving the cursor, or from changing how the text around it reads.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case !unicode.IsPrint(r):
			return utf8.RuneError
		}
		return r
	}, text)
}

// cell is a piece of a line, padded to a width.
type cell struct {
	text  string
	color color
	width int
}

func (s *screen) paint(c color, text string) string {
	if !s.colors || c == plain || strings.TrimSpace(text) == "" {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}

// narrowest is the least room in which a row's last cell stays beside the others.
const narrowest = 24

// row wraps its last cell, under itself or, where there is too little room for that, under the whole row.
func (s *screen) row(cells ...cell) {
	line, used := "", 0
	for _, c := range cells[:len(cells)-1] {
		text := fmt.Sprintf("%-*s", c.width, printable(c.text))
		line, used = line+s.paint(c.color, text), used+utf8.RuneCountInString(text)
	}
	last := cells[len(cells)-1]
	text := printable(last.text)
	if s.width > 0 && used+utf8.RuneCountInString(text) > s.width {
		if s.width-used < narrowest {
			s.lines = append(s.lines, strings.TrimRight(line, " "))
			line, used = "    ", 4
		}
		text = wordwrap.WrapString(text, uint(max(1, s.width-used)))
	}
	for part := range strings.SplitSeq(text, "\n") {
		s.lines = append(s.lines, strings.TrimRight(line+s.paint(last.color, part), " "))
		line = strings.Repeat(" ", used)
	}
}

func (s *screen) line(c color, text string) { s.row(cell{text: text, color: c}) }

func (s *screen) blank() { s.lines = append(s.lines, "") }

// table makes each column as wide as its widest cell.
func (s *screen) table(rows [][]cell) {
	widths := map[int]int{}
	for _, row := range rows {
		for i, c := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(c.text)+2)
		}
	}
	for _, row := range rows {
		for i := range row {
			row[i].width = widths[i]
		}
		s.row(row...)
	}
}

func (s *screen) String() string { return strings.Join(s.lines, "\n") + "\n" }

func (s *screen) writeTo(out io.Writer) error {
	_, err := io.WriteString(out, s.String())
	return err
}

// redraw overwrites the terminal from its top, with as many lines as fit.
func (s *screen) redraw(out io.Writer) error {
	lines := s.lines
	if s.height > 1 && len(lines) >= s.height {
		lines = append(lines[:s.height-2], s.paint(faint, fmt.Sprintf("(%d more lines)", len(lines)-s.height+2)))
	}
	const home, clearLine, clearBelow = "\x1b[H", "\x1b[2K", "\x1b[J"
	_, err := io.WriteString(out, home+clearLine+strings.Join(lines, "\n"+clearLine)+"\n"+clearBelow)
	return err
}

// writeJSON also escapes what JSON would let through to a terminal.
func writeJSON[T any](out io.Writer, value T) error {
	encoded, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	var text strings.Builder
	for _, r := range string(encoded) + "\n" {
		if r == '\n' || unicode.IsPrint(r) {
			text.WriteRune(r)
			continue
		}
		for _, unit := range utf16.Encode([]rune{r}) {
			fmt.Fprintf(&text, `\u%04x`, unit)
		}
	}
	_, err = io.WriteString(out, text.String())
	return err
}

// span writes seconds as kubectl writes an age.
func span(seconds int) string { return duration.HumanDuration(time.Duration(seconds) * time.Second) }
