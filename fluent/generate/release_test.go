package generate_test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// released holds some CRDs, and the package that release c815d8c generated from them. Never generate it again.
const released = "testdata/release-c815d8c"

func TestTheFilesOfAReleaseAreRecognisedAndReplaced(t *testing.T) {
	for name, groups := range map[string][]string{"every group": nil, "one group less": {"shop.example.com"}} {
		t.Run(name, func(t *testing.T) {
			output := fromCRDs(t, read(t, released+"/crds"), groups...)
			upgraded, fresh := t.TempDir(), t.TempDir()
			require.NoError(t, os.CopyFS(upgraded, os.DirFS(released+"/kube")))
			write(t, output, upgraded)
			write(t, output, fresh)
			assert.Equal(t, contents(t, fresh), contents(t, upgraded))
		})
	}
}

func TestEveryNameAndTypeOfAReleaseIsStillGenerated(t *testing.T) {
	dir := t.TempDir()
	write(t, fromCRDs(t, read(t, released+"/crds")), dir)
	then, now := exportedDeclarations(t, released+"/kube"), exportedDeclarations(t, dir)
	require.Greater(t, len(then), 250)
	for _, name := range slices.Sorted(maps.Keys(then)) {
		assert.Equal(t, then[name], now[name], name)
	}
}

// exportedDeclarations returns the type of each exported type, field, function, method, constant and variable.
func exportedDeclarations(t *testing.T, dir string) map[string]string {
	t.Helper()
	declarations := map[string]string{}
	for name, content := range contents(t, dir) {
		if !strings.HasSuffix(name, ".go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, content, parser.SkipObjectResolution)
		require.NoError(t, err)
		resolveAliases(file) // an alias is used only in the file that declares it
		declareFile(file, func(owner string, identifier *ast.Ident, spelled string) {
			if identifier.IsExported() {
				declarations[path.Dir(name)+" "+owner+"."+identifier.Name] = spelled
			}
		})
	}
	return declarations
}

// resolveAliases spells each use of an alias as the type that it is identical to.
func resolveAliases(file *ast.File) {
	aliases := map[string]ast.Expr{}
	for node := range ast.Preorder(file) {
		if spec, ok := node.(*ast.TypeSpec); ok && spec.Assign.IsValid() {
			aliases[spec.Name.Name] = spec.Type
		}
	}
	for node := range ast.Preorder(file) {
		if identifier, ok := node.(*ast.Ident); ok && aliases[identifier.Name] != nil {
			identifier.Name = types.ExprString(aliases[identifier.Name])
		}
	}
}

func declareFile(file *ast.File, declare func(owner string, name *ast.Ident, spelled string)) {
	for node := range ast.Preorder(file) {
		switch node := node.(type) {
		case *ast.FuncDecl:
			receiver := ""
			if node.Recv != nil {
				receiver = types.ExprString(node.Recv.List[0].Type)
			}
			declare(receiver, node.Name, types.ExprString(node.Type))
		case *ast.ValueSpec:
			spelled := make([]string, 0, 2)
			for _, part := range append([]ast.Expr{node.Type}, node.Values...) {
				spelled = append(spelled, types.ExprString(part))
			}
			declare("", node.Names[0], fmt.Sprint(spelled))
		case *ast.TypeSpec:
			declareType(node, declare)
		}
	}
}

func declareType(spec *ast.TypeSpec, declare func(owner string, name *ast.Ident, spelled string)) {
	structure, isStruct := spec.Type.(*ast.StructType)
	if !isStruct {
		declare("", spec.Name, types.ExprString(spec.Type))
		return
	}
	declare("", spec.Name, "struct")
	for _, field := range structure.Fields.List {
		spelled := types.ExprString(field.Type)
		name := ast.NewIdent(spelled[strings.LastIndex(spelled, ".")+1:]) // of an embedded field
		if len(field.Names) > 0 {
			name = field.Names[0]
		}
		if field.Tag != nil {
			jsonTag, _, _ := strings.Cut(strings.Trim(field.Tag.Value, "`"), " keep:")
			spelled += " " + jsonTag
		}
		declare(spec.Name.Name, name, spelled)
	}
}
