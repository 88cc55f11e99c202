// Package layers_test holds the rules on which package in internal/ may import which. It reads
// the source, and links none of it.
package layers_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const (
	internal     = "github.com/kubecycle/terraform-provider-kubecycle/internal/"
	internalPath = "../../internal"
)

// A package imports only from the rows below its own.
var rows = [][]string{
	{"provider", "kubectl"},
	{"resources/cni", "resources/hooks", "resources/nodes", "resources/teardowns"},
	{"resources/tf"},
	{"clients", "teardown"},
	{"method"},
	{"method/*"},
	{"rollout"},
	{"rollout/recovery", "rollout/schedule"},
	{"rollout/step"},
	{"rollout/selection", "rollout/history"},
	{"rollout/record"},
	{"evacuate"},
	{"gate", "cnimigration"},
	{"forecast", "health", "check", "cni", "vpccni", "hook"},
	{"daemonset", "drain", "sweep", "balancer"},
	{"kube", "cloud"},
	{"placement", "cri", "maintenance", "wait"},
	{"fence"},
}

func TestPackagesImportOnlyFromRowsBelow(t *testing.T) {
	for _, file := range sources(t) {
		row := rowOf(file.pkg)
		if row < 0 {
			t.Errorf("%s: package %s is in no row", file.name, file.pkg)
			continue
		}
		for _, imported := range file.imports {
			if pkg, ours := strings.CutPrefix(imported, internal); ours && rowOf(pkg) <= row {
				t.Errorf("%s imports %s, which is not in a row below %s", file.name, pkg, file.pkg)
			}
		}
	}
}

func TestTheEngineLinksNoAWSClient(t *testing.T) {
	linked, err := exec.CommandContext(t.Context(), "go", "list", "-deps", internal+"rollout").Output()
	if err != nil {
		t.Fatal(err)
	}
	client := regexp.MustCompile(`(?m)^.*(/internal/cloud|aws-sdk-go-v2/(service/.*|config|credentials))$`)
	for _, pkg := range client.FindAllString(string(linked), -1) {
		t.Errorf("the engine links %s", pkg)
	}
}

func rowOf(pkg string) int {
	return slices.IndexFunc(rows, func(row []string) bool {
		return slices.Contains(row, pkg) || slices.Contains(row, path.Dir(pkg)+"/*")
	})
}

type source struct {
	name, pkg string
	imports   []string
}

// sources leaves out tests, which may reach further.
func sources(t *testing.T) []source {
	t.Helper()
	var files []source
	err := filepath.WalkDir(internalPath, func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return err
		}
		parsed, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		name = strings.TrimPrefix(filepath.ToSlash(name), internalPath+"/")
		file := source{name: "internal/" + name, pkg: path.Dir(name)}
		for _, imported := range parsed.Imports {
			file.imports = append(file.imports, strings.Trim(imported.Path.Value, `"`))
		}
		files = append(files, file)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}
