// Package snapshot is the stored form of an API server's description of itself:
// a folder of raw responses, with an index. docs/formats.md specifies it.
//
// One format serves offline use, bug reports, the demo, fluenttest and the disk cache.
package snapshot

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strings"

	"github.com/kubefluent/kubefluent/internal/input"
)

const (
	// Format is the version that this release writes, and the newest that it reads.
	Format    = 1
	indexFile = "index.json"
	// maxIndexBytes leaves room for some hundred thousand responses.
	maxIndexBytes = 64 << 20
)

type index struct {
	Format    int     `json:"format"`
	Responses []Entry `json:"responses"`
}

// Entry describes one response.
type Entry struct {
	Path string `json:"path"`
	// Status is 0 if no response came.
	Status      int    `json:"status"`
	ContentType string `json:"contentType,omitempty"`
	ETag        string `json:"etag,omitempty"`
	// Hash is that of an OpenAPI v3 document, as the server's index gave it.
	Hash string `json:"hash,omitempty"`
	// File holds the body. A failure has none.
	File string `json:"file,omitempty"`
}

// Response is an entry and its body, which is nil for a failure.
type Response struct {
	Entry
	Body []byte
}

// IsAggregated reports whether a content type, or an Accept header, is that of aggregated discovery.
func IsAggregated(mediaType string) bool {
	return strings.Contains(mediaType, "as=APIGroupDiscoveryList")
}

// Snapshot is an open snapshot. It reads a file each time that it is asked for one.
type Snapshot struct {
	files   fs.FS
	entries []Entry
	byPath  map[string][]Entry
}

var errNewer = errors.New("upgrade kubefluent")

var plainName = regexp.MustCompile(`^[a-zA-Z0-9_][a-zA-Z0-9._-]*$`)

// Open reads a snapshot's index.
func Open(files fs.FS) (*Snapshot, error) {
	data, err := readFile(files, indexFile, maxIndexBytes)
	if err != nil {
		return nil, fmt.Errorf("not a snapshot: %w", err)
	}
	var header struct {
		Format int `json:"format"`
	}
	var read index
	if json.Unmarshal(data, &header) == nil && header.Format > Format {
		return nil, fmt.Errorf("the snapshot has format %d, and this release reads up to %d: %w", header.Format, Format,
			errNewer)
	}
	if err := json.Unmarshal(data, &read); err != nil {
		return nil, fmt.Errorf("the snapshot's %s is damaged: %w", indexFile, err)
	}
	if read.Format < 1 {
		return nil, errors.New("not a snapshot: its " + indexFile + " has no format version")
	}
	s := &Snapshot{files: files, entries: read.Responses, byPath: map[string][]Entry{}}
	for _, entry := range s.entries {
		if entry.File != "" && !plainName.MatchString(entry.File) {
			return nil, fmt.Errorf("the snapshot's %s is damaged: %q is not a plain file name", indexFile, entry.File)
		}
		if entry.Status != 0 && (entry.Status < 200 || entry.Status > 599) {
			return nil, fmt.Errorf("the snapshot's %s is damaged: %d is not an HTTP status", indexFile, entry.Status)
		}
		s.byPath[entry.Path] = append(s.byPath[entry.Path], entry)
	}
	return s, nil
}

func readFile(files fs.FS, name string, maxBytes int) ([]byte, error) {
	file, err := files.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return input.ReadAll(file, maxBytes)
}
