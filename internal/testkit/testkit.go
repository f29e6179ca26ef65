// Package testkit holds what the tests of several packages share.
package testkit

import (
	"flag"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// Path returns the place of a file in the project's testdata folder.
func Path(name string) string {
	_, here, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(here), "..", "..", "testdata", name)
}

// Read returns a file's content.
func Read(tb testing.TB, path string) []byte {
	tb.Helper()
	data, err := os.ReadFile(path)
	require.NoError(tb, err)
	return data
}

// Golden compares text with a file, which -update rewrites.
func Golden(tb testing.TB, path, got string) {
	tb.Helper()
	if *update {
		require.NoError(tb, os.WriteFile(path, []byte(got), 0o600))
	}
	assert.Equal(tb, string(Read(tb, path)), got, "run with -update to accept the change")
}

// Corpus returns a place in the corpus of public files, or skips the test if there is none.
func Corpus(tb testing.TB, name string) string {
	tb.Helper()
	root := os.Getenv("KUBEFLUENT_CORPUS")
	if root == "" {
		tb.Skip("KUBEFLUENT_CORPUS is not set")
	}
	return filepath.Join(root, name)
}
