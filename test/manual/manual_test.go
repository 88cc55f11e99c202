// Package manual_test checks that the manual's links lead somewhere, and that its snippets are examples.
package manual_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const root = "../.."

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func files(t *testing.T, patterns ...string) (paths []string) {
	t.Helper()
	for _, pattern := range patterns {
		found, err := filepath.Glob(filepath.Join(root, pattern))
		require.NoError(t, err)
		require.NotEmpty(t, found, pattern)
		paths = append(paths, found...)
	}
	return paths
}

var (
	link    = regexp.MustCompile(`\]\(([\w./-]*)(?:#([\w-]+))?\)`)
	anchor  = regexp.MustCompile(`(?m)^#+ (.*)|<a id="(.*)">`)
	dropped = regexp.MustCompile(`[^\w -]`)
)

func anchorsOf(page string) (anchors []string) {
	for _, match := range anchor.FindAllStringSubmatch(page, -1) {
		heading := strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
		anchors = append(anchors, heading+match[2])
	}
	return anchors
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	for _, page := range files(t, "*.md", "docs/*.md", "docs/*/*.md") {
		for _, match := range link.FindAllStringSubmatch(read(t, page), -1) {
			target := page
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			_, err := os.Stat(target)
			require.NoError(t, err, page)
			if match[2] != "" {
				require.Contains(t, anchorsOf(read(t, target)), match[2], page)
			}
		}
	}
}

func TestTheGuidesHaveNoSnippetThatIsNotAFile(t *testing.T) {
	output := regexp.MustCompile("(?s)```text\n.*?```")
	for _, guide := range files(t, "templates/guides/*") {
		require.NotContains(t, output.ReplaceAllString(read(t, guide), ""), "```", guide)
	}
}

func TestTheREADMEShowsTheExampleOfTheFirstRoll(t *testing.T) {
	snippets := regexp.MustCompile("(?s)```hcl\n(.*?)```").FindAllStringSubmatch(read(t, root+"/README.md"), -1)
	require.Len(t, snippets, 1)
	require.Contains(t, read(t, root+"/examples/launch-template/main.tf"), snippets[0][1])
}
