package manifest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/input"
)

// Option adjusts reading.
type Option func(*reader)

// WithLimits limits the size and the complexity of each file.
func WithLimits(limits diag.Limits) Option {
	return func(r *reader) { r.limits = limits }
}

// TopLevelOnly leaves out the folders within a folder, as kubectl does without -R.
func TopLevelOnly() Option {
	return func(r *reader) { r.topLevelOnly = true }
}

// Exclude leaves out the files and the folders that match a pattern of [path.Match], such as "*.values.yaml" or "charts/tests".
// A pattern may match the name alone, or any number of the last parts of the path.
func Exclude(patterns ...string) Option {
	return func(r *reader) { r.excluded = append(r.excluded, patterns...) }
}

type reader struct {
	excluded     []string
	limits       diag.Limits
	topLevelOnly bool
	files        fs.FS
	base         string // the prefix with which a name in files is shown
}

func newReader(options []Option) *reader {
	r := &reader{}
	for _, option := range options {
		option(r)
	}
	r.limits = r.limits.WithDefaults()
	return r
}

// Read reads a file, or the .yaml, .yml and .json files in a folder and in those
// within it, in order of name. Folders whose names start with a dot are left out.
//
// It fails only if the path itself cannot be read.
// A file within the folder that cannot be read becomes a [Document] with a problem.
func Read(name string, options ...Option) ([]Document, error) {
	r := newReader(options)
	if isExcluded, err := r.excludes(name); isExcluded || err != nil {
		return nil, err
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.IsDir() {
		return Decode(name, file, options...)
	}
	r.files, r.base = os.DirFS(name), name
	return r.readFolder(".", nil)
}

// ReadFS is [Read] for any file system, such as an embed.FS.
func ReadFS(files fs.FS, name string, options ...Option) ([]Document, error) {
	r := newReader(options)
	r.files = files
	if isExcluded, err := r.excludes(name); isExcluded || err != nil {
		return nil, err
	}
	info, err := fs.Stat(files, name)
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		return r.readFolder(name, nil)
	}
	return r.readFile(name)
}

// Decode reads a stream of YAML or JSON documents, such as standard input. The name is for messages.
func Decode(name string, content io.Reader, options ...Option) ([]Document, error) {
	return newReader(options).decode(name, content)
}

func (r *reader) decode(name string, content io.Reader) ([]Document, error) {
	data, err := input.ReadAll(content, r.limits.Bytes)
	if err == nil {
		data, err = input.Decode(data)
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", name, err)
	}
	return parseFile(name, data, r.limits), nil
}

// excludes reports whether a path matches a pattern of [Exclude]. It returns an error if a pattern is malformed.
func (r *reader) excludes(name string) (isExcluded bool, _ error) {
	parts := strings.Split(path.Clean(filepath.ToSlash(name)), "/")
	for _, pattern := range r.excluded {
		for first := range parts {
			matches, err := path.Match(path.Clean(pattern), strings.Join(parts[first:], "/"))
			if err != nil {
				return false, fmt.Errorf("the pattern %q: %w", pattern, err)
			}
			isExcluded = isExcluded || matches
		}
	}
	return isExcluded, nil
}

func (r *reader) shown(name string) string {
	if r.base == "" {
		return name
	}
	return filepath.Join(r.base, filepath.FromSlash(name))
}

func (r *reader) readFile(name string) ([]Document, error) {
	file, err := r.files.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return r.decode(r.shown(name), file)
}

// readFolder follows symbolic links, as a mounted ConfigMap needs, but not a link to an enclosing folder.
func (r *reader) readFolder(name string, enclosing []fs.FileInfo) ([]Document, error) {
	self, statErr := fs.Stat(r.files, name)
	entries, err := fs.ReadDir(r.files, name)
	if err = errors.Join(statErr, err); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(enclosing, func(other fs.FileInfo) bool { return os.SameFile(self, other) }) {
		return nil, nil
	}
	var documents []Document
	for _, entry := range entries {
		inner := path.Join(name, entry.Name())
		if isExcluded, _ := r.excludes(r.shown(inner)); isExcluded { // the patterns were checked with the folder's name
			continue
		}
		var found []Document
		switch info, statErr := fs.Stat(r.files, inner); {
		case statErr == nil && info.IsDir():
			if r.topLevelOnly || strings.HasPrefix(entry.Name(), ".") {
				continue
			}
			found, err = r.readFolder(inner, append(slices.Clip(enclosing), self))
		case statErr != nil && !strings.HasPrefix(entry.Name(), "."): // a broken link may have been a folder
			err = statErr
		case !isManifestName(entry.Name()):
			continue
		case statErr == nil && !info.Mode().IsRegular():
			err = errors.New("it is not a regular file")
		default:
			found, err = r.readFile(inner)
		}
		if err != nil {
			found = []Document{unreadable(r.shown(inner), 1, err.Error())}
		}
		documents = append(documents, found...)
	}
	return documents, nil
}

// isManifestName reports whether a file is a manifest. The "._" files that macOS creates beside other files are not.
func isManifestName(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(name))) &&
		!strings.HasPrefix(name, "._")
}

func unreadable(file string, line int, message string) Document {
	return Document{File: file, Line: line, Problems: []Problem{{Line: line, Message: message}}}
}
