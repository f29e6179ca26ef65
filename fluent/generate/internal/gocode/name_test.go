package gocode

import (
	"go/format"
	"go/token"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNames(t *testing.T) {
	for text, want := range map[string]string{
		"apiVersion": "APIVersion", "cert-manager": "CertManager", "podIPs": "PodIPs", "subnet_ids": "SubnetIDs", "x509": "X509",
		"3d": "X3d", "": "Empty", "!=": "NotEqual", "größe": "Größe", "名前": "X名前", "v1alpha1": "V1alpha1",
	} {
		assert.Equal(t, want, Exported(text))
	}
	for text, want := range map[string]string{
		"cert-manager.io": "cert-manager.io", "../../x": "x", "A_test": "a-test", "aux.example.com": "x-aux-example-com", "tree.go": "x-tree-go", "vendor": "x-vendor", "": "x",
	} {
		assert.Equal(t, want, FileName(text))
	}
	scope := NewScope("A", "A_2")
	assert.Equal(t, []string{"A_3", "A_4", "B"}, []string{scope.Claim("A"), scope.Claim("A"), scope.Claim("B")})
}

func FuzzAnyTextIsSafe(f *testing.F) {
	for _, seed := range []string{"", "type", "main", "*/\nvar x", "\n+build x", "..", "ǅß", "\xff\x00\ufeff", "- a\n  b\n\n1. c\n\n[d]: https://e\n\nF\n\n``g''"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, name := range []string{Exported(text), Verbatim(text), "X" + Words(text)} {
			assert.True(t, token.IsIdentifier(name) && token.IsExported(name), name)
		}
		assert.True(t, token.IsIdentifier(Unexported(text)) && token.IsIdentifier(PackageName(text)))
		assert.True(t, filepath.IsLocal(FileName(text)) && filepath.Base(FileName(text)) == FileName(text))

		file := NewFile("a.go", "a")
		file.Comment("T is a type.", text)
		file.Printf("type T struct {")
		file.MemberComment(text)
		file.Printf("A int\n}")
		formatted, err := file.Format()
		require.NoError(t, err)
		assert.Regexp(t, `^// Code.*\n\npackage a\n\n(//( .*|\t.*)?\n)+type T struct \{\n(\t//( .*)?\n)*\tA int\n\}\n$`,
			string(formatted))
		again, err := format.Source(formatted)
		require.NoError(t, err)
		assert.Equal(t, string(formatted), string(again))
	})
}
