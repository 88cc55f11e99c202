package tf

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/mapvalidator"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"k8s.io/apimachinery/pkg/util/validation"
)

// longestProgramText keeps a word well within what Linux passes to a program, 128 KiB.
const longestProgramText = 64 << 10

// ParseProgramText never repeats the text, which may be secret.
func ParseProgramText(text string) (string, error) {
	switch {
	case strings.ContainsRune(text, 0):
		return "", errors.New("a NUL character cannot be passed to a program")
	case len(text) > longestProgramText:
		return "", fmt.Errorf("%d bytes are more than the limit of %d; move the text into the image", len(text), longestProgramText)
	}
	return text, nil
}

// program catches commands that are well formed and yet will not do what they seem to.
type program struct{}

func (program) Description(context.Context) string               { return "the first word must name a program" }
func (p program) MarkdownDescription(ctx context.Context) string { return p.Description(ctx) }

func (program) ValidateList(ctx context.Context, req validator.ListRequest, resp *validator.ListResponse) {
	command := ElementsOf(req.ConfigValue)
	switch {
	case len(command) == 0, !Known(ctx, req.ConfigValue):
	case strings.TrimSpace(command[0]) == "":
		resp.Diagnostics.AddAttributeError(req.Path, "Invalid command", "The first word must name a program.")
	case len(command) == 1 && strings.ContainsAny(command[0], " \n"):
		resp.Diagnostics.AddAttributeError(req.Path, "Invalid command",
			`No shell splits the command. Give each word apart, or use ["sh", "-c", "..."].`)
	case slices.ContainsFunc(command, func(word string) bool { return strings.Contains(word, "\r\n") }):
		resp.Diagnostics.AddAttributeWarning(req.Path, "The command has Windows line endings",
			`They are passed on unchanged, and a shell takes them for part of each line. Remove them with replace(text, "\r\n", "\n").`)
	}
}

// CommandValidators are for a command that a container runs with no shell.
func CommandValidators() []validator.List {
	return []validator.List{
		listvalidator.SizeAtLeast(1), listvalidator.NoNullValues(), listvalidator.ValueStringsAre(Parses(ParseProgramText)), program{},
	}
}

// EnvironmentValidators are for a command's variables.
func EnvironmentValidators() []validator.Map {
	return []validator.Map{
		mapvalidator.KeysAre(Parses(Checked("the name of an environment variable", validation.IsCIdentifier))),
		mapvalidator.NoNullValues(), mapvalidator.ValueStringsAre(Parses(ParseProgramText)),
	}
}
