//go:build cluster

package upgrade

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
)

// release is a version, and the name of its folder in test/compat/testdata.
type release string

func (r release) path(elements ...string) string {
	return filepath.Join(lab.Root(), "test", "compat", "testdata", string(r), filepath.Join(elements...))
}

// cni is the DaemonSet that the recorded patches were made for.
func (r release) cni() string { return r.path("runs", "cni.yaml") }

func (r release) file(s scenario, name string) string { return r.path("runs", s.name, name) }

func recordedReleases(t *testing.T) []release {
	folders, err := filepath.Glob(release("*").path("runs"))
	require.NoError(t, err)
	require.NotEmpty(t, folders)
	var releases []release
	for _, folder := range folders {
		releases = append(releases, release(filepath.Base(filepath.Dir(folder))))
	}
	return releases
}

// step is one event of a recording. What differs from one cluster to the next is an ${alias}.
type step struct {
	// Kubernetes and AWS are the method and path of a write, the latter after its service.
	Kubernetes string `json:"kubernetes,omitempty"`
	AWS        string `json:"aws,omitempty"`
	// Operator is a drained node that someone else renewed, and Exit is how a run ended that was not killed.
	Operator string `json:"operator,omitempty"`
	Exit     string `json:"exit,omitempty"`

	ContentType string            `json:"contentType,omitempty"`
	Body        json.RawMessage   `json:"body,omitempty"`
	Form        map[string]string `json:"form,omitempty"`
	// Records is the data of the ConfigMap in Body, kept apart so that it reads without escapes.
	Records map[string]json.RawMessage `json:"records,omitempty"`

	// The rest is given only where it changed: the Lease's holder, the file with
	// Terraform's state, and the cluster once its controllers had reacted.
	Lease string   `json:"lease,omitempty"`
	State string   `json:"state,omitempty"`
	Then  []string `json:"then,omitempty"`
}

// event is the step without its consequences, as JSON.
func (s step) event() string {
	s.Lease, s.State, s.Then = "", "", nil
	return encode(s)
}

func (s step) target() string { return s.Kubernetes + s.AWS + s.Operator + s.Exit }

// repeats reports a write that is the same as the last one to its object, and changed nothing.
func repeats(steps []step, index int) bool {
	for _, earlier := range slices.Backward(steps[:index]) {
		if earlier.target() == steps[index].target() {
			return earlier.event() == steps[index].event() && steps[index].Then == nil && steps[index].State == ""
		}
	}
	return false
}

func encode(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err) // every value here was decoded from JSON
	}
	return strings.TrimSpace(text.String())
}

// formatSteps gives each field of a step one line, under the number that names its test.
func formatSteps(t testing.TB, steps []step) string {
	var formatted []string
	for i, s := range steps {
		lines := []string{fmt.Sprintf(`"step": %d`, i+1)}
		fields := json.NewDecoder(bytes.NewBufferString(encode(s)))
		_, err := fields.Token()
		require.NoError(t, err)
		for fields.More() {
			name, err := fields.Token()
			require.NoError(t, err)
			var value json.RawMessage
			require.NoError(t, fields.Decode(&value))
			lines = append(lines, fmt.Sprintf("%q: %s", name, value))
		}
		formatted = append(formatted, "  {\n    "+strings.Join(lines, ",\n    ")+"\n  }")
	}
	return "[\n" + strings.Join(formatted, ",\n") + "\n]\n"
}

func readFile(t testing.TB, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

func writeFile(t testing.TB, path, content string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o644))
}
