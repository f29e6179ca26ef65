// Package demo embeds a snapshot of a real Kubernetes 1.34 server with a few
// faulty add-ons, less its descriptions. `go run ./cmd/record` in test/ makes it anew.
package demo

import (
	"archive/zip"
	_ "embed"
	"io/fs"
	"strings"
)

//go:embed snapshot.zip
var archive string

// Files returns the snapshot.
func Files() fs.FS {
	files, _ := zip.NewReader(strings.NewReader(archive), int64(len(archive))) // every test that uses it opens it
	return files
}
