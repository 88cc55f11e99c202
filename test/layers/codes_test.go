package layers_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
)

func TestEveryProblemHasACode(t *testing.T) {
	for _, file := range sources(t) {
		for _, position := range problemsWithoutCode(t, filepath.Join(internalPath, "..", file.name), nil) {
			t.Errorf("%s:%d: this Problem needs a Code in short_snake_case", file.name, position.Line)
		}
	}
}

func TestAMissingCodeIsFound(t *testing.T) {
	for literal, missing := range map[string]int{
		`wait.Problem{Code: "a_b"}`:                      0,
		`wait.Problem{Code: wait.Denied}`:                0,
		`wait.Problem{}`:                                 0,
		`wait.Problems{other, {Code: code}}`:             0,
		`wait.Problem{Object: "a"}`:                      1,
		`&Problem{Code: ""}`:                             1,
		`wait.Problem{Code: "Not snake"}`:                1,
		`wait.Problems{{Code: "a"}, {Object: "b"}}`:      1,
		`[]wait.Problem{{Object: "a"}, {Object: "b"}}`:   2,
		`map[string]wait.Problems{"a": {{Object: "a"}}}`: 1,
	} {
		if found := problemsWithoutCode(t, "", "package p; var _ = "+literal); len(found) != missing {
			t.Errorf("%s: found %d, want %d", literal, len(found), missing)
		}
	}
}

// problemsWithoutCode reads the named file, or else source. An empty literal is a zero value, and needs no code.
func problemsWithoutCode(t *testing.T, name string, source any) (found []token.Position) {
	t.Helper()
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, name, source, parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	ast.Inspect(file, func(node ast.Node) bool {
		literal, ok := node.(*ast.CompositeLit)
		if !ok {
			return true
		}
		if typeName(literal.Type) == "Problem" && len(literal.Elts) > 0 && !slices.ContainsFunc(literal.Elts, isCode) {
			found = append(found, positions.Position(literal.Pos()))
		}
		for _, element := range literal.Elts {
			if pair, ok := element.(*ast.KeyValueExpr); ok {
				element = pair.Value
			}
			if inner, ok := element.(*ast.CompositeLit); ok && inner.Type == nil {
				inner.Type = elementType(literal.Type) // for when the walk reaches it
			}
		}
		return true
	})
	return found
}

func typeName(expr ast.Expr) string {
	switch expr := expr.(type) {
	case *ast.Ident:
		return expr.Name
	case *ast.SelectorExpr:
		return expr.Sel.Name
	case *ast.StarExpr:
		return typeName(expr.X)
	}
	return ""
}

func elementType(expr ast.Expr) ast.Expr {
	switch expr := expr.(type) {
	case *ast.ArrayType:
		return expr.Elt
	case *ast.MapType:
		return expr.Value
	}
	if typeName(expr) == "Problems" {
		return ast.NewIdent("Problem")
	}
	return nil
}

var snakeCase = regexp.MustCompile(`^"[a-z][a-z0-9]*(_[a-z0-9]+)*"$`)

func isCode(element ast.Expr) bool {
	pair, ok := element.(*ast.KeyValueExpr)
	if !ok || typeName(pair.Key) != "Code" {
		return false
	}
	text, isText := pair.Value.(*ast.BasicLit)
	return !isText || snakeCase.MatchString(text.Value)
}
