package fluenttest

import (
	"archive/zip"
	_ "embed"
	"io/fs"
	"strings"
)

// sample is a real server's snapshot, less its descriptions. `go run ./cmd/record` in test/ makes it anew.
//
//go:embed sample.zip
var sample string

// Sample returns a recording of Kubernetes 1.34 with a few faulty add-ons, the one behind `kubefluent --demo`.
// It can also list its namespaces, and its add-ons' widgets in "default".
func Sample() fs.FS {
	files, _ := zip.NewReader(strings.NewReader(sample), int64(len(sample))) // every test that uses it opens it
	return files
}
