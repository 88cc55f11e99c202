//go:build cluster

package scenarios

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

var (
	usesAWSProvider  = regexp.MustCompile(`(?m)^(resource|data) "aws_|"hashicorp/aws"|/testdata/registry/`)
	registryModule   = regexp.MustCompile(`source += "terraform-aws-modules/(\w+)/aws/?(.*)"\n +version += .*`)
	variableWithBody = regexp.MustCompile(`(?m)^variable "(\w+)" \{( .* |\n(?:  .*\n)*)\}$`)
)

// examples copies the examples into root, and returns each folder's configuration.
// The Registry is out of reach, so its modules give way to stand-ins with the same inputs and outputs.
func examples(t *testing.T, root string) map[string]string {
	require.NoError(t, os.CopyFS(root, os.DirFS(filepath.Join(lab.Root(), "examples"))))
	configurations := map[string]string{}
	require.NoError(t, fs.WalkDir(os.DirFS(root), ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".tf" {
			return err
		}
		if strings.HasPrefix(filepath.Base(path), "import") { // allowed only in a root module
			return os.Remove(filepath.Join(root, path))
		}
		content, err := os.ReadFile(filepath.Join(root, path))
		content = registryModule.ReplaceAll(content, []byte(`source = "`+filepath.Join(lab.Root(), "test", "scenarios", "testdata", "registry")+`/$1$2"`))
		configurations[filepath.Dir(path)] += string(content)
		return errors.Join(err, os.WriteFile(filepath.Join(root, path), content, 0o600))
	}))
	return configurations
}

// validateExamples calls the chosen examples as modules of one root, with every required variable unknown.
func validateExamples(t *testing.T, chosen func(configuration string) bool, mirrors ...string) {
	c, root := labtest.New(t), t.TempDir()
	calls := lab.Requirements + `resource "terraform_data" "unknown" { input = "" }` + "\n"
	for dir, configuration := range examples(t, root) {
		if !chosen(configuration) {
			continue
		}
		if !strings.Contains(configuration, "required_providers") {
			c.Must(os.WriteFile(filepath.Join(root, dir, "requirements.tf"), []byte(lab.Requirements), 0o600))
		}
		calls += fmt.Sprintf("module %q {\n  source = %q\n", strings.ReplaceAll(dir, "/", "-"), "./"+dir)
		for _, variable := range variableWithBody.FindAllStringSubmatch(configuration, -1) {
			if !strings.Contains(variable[2], " default ") {
				calls += "  " + variable[1] + " = jsondecode(terraform_data.unknown.id)\n"
			}
		}
		calls += "}\n"
	}
	require.Contains(t, calls, "module ")
	c.Must(os.WriteFile(filepath.Join(root, "main.tf"), []byte(calls), 0o600))
	c.TerraformIn(root, mirrors...).Run("validate")
}

// Those that need hashicorp/aws are validated by make test-aws-main, and test/cni applies those that need hashicorp/helm.
func TestExamplesAreValidAndFormatted(t *testing.T) {
	terraform, err := lab.Tool("env", "terraform")
	require.NoError(t, err)
	unformatted, err := exec.Command(terraform, "fmt", "-check", "-recursive", filepath.Join(lab.Root(), "examples")).CombinedOutput()
	require.NoError(t, err, "%s", unformatted)
	validateExamples(t, func(configuration string) bool {
		return !usesAWSProvider.MatchString(configuration) && !strings.Contains(configuration, `resource "helm_release"`)
	})
}
