package hooks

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

	"github.com/kubecycle/terraform-provider-kubecycle/internal/hook"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
)

// maxHookText keeps a word well within what Linux passes to a program, 128 KiB.
const maxHookText = 64 << 10

func parseHookName(text string) (string, error) {
	if len(text) > hook.MaxNameLength {
		return "", fmt.Errorf("%q is longer than %d characters", text, hook.MaxNameLength)
	}
	return tf.ParseShortName(text)
}

// parseHookText never repeats the text, which may be secret.
func parseHookText(text string) (string, error) {
	switch {
	case strings.ContainsRune(text, 0):
		return "", errors.New("a NUL character cannot be passed to a program")
	case len(text) > maxHookText:
		return "", fmt.Errorf("%d bytes are more than the limit of %d; move the text into the image", len(text), maxHookText)
	}
	return text, nil
}

// hookProgram catches commands that are well formed and yet will not do what they seem to.
type hookProgram struct{}

func (hookProgram) Description(context.Context) string               { return "the first word must name a program" }
func (p hookProgram) MarkdownDescription(ctx context.Context) string { return p.Description(ctx) }

func (hookProgram) ValidateList(ctx context.Context, req validator.ListRequest, resp *validator.ListResponse) {
	command := tf.ElementsOf(req.ConfigValue)
	switch {
	case len(command) == 0, !tf.Known(ctx, req.ConfigValue):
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

func hookCommandValidators() []validator.List {
	return []validator.List{
		listvalidator.SizeAtLeast(1), listvalidator.NoNullValues(), listvalidator.ValueStringsAre(tf.Parses(parseHookText)), hookProgram{},
	}
}

func hookEnvironmentValidators() []validator.Map {
	return []validator.Map{
		mapvalidator.KeysAre(tf.Parses(tf.Checked("the name of an environment variable", validation.IsCIdentifier))),
		mapvalidator.NoNullValues(), mapvalidator.ValueStringsAre(tf.Parses(parseHookText)),
	}
}
