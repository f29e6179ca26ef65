package snapshot

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const (
	privateFolder = 0o700
	tempPattern   = ".partial-*"
	maxStem       = 150
)

// CheckFolder refuses a folder that holds anything but a snapshot, so that recording cannot overwrite other files.
func CheckFolder(dir string) error {
	files, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(files) == 0 {
		return nil
	}
	if err != nil {
		return err
	}
	if _, err := Open(os.DirFS(dir)); err != nil {
		return fmt.Errorf("%s is neither empty nor a snapshot that can be replaced; choose another folder (%w)", dir,
			err)
	}
	return nil
}

// Write stores responses in a folder, in place of the snapshot that may be there.
func Write(dir string, responses []Response) error {
	if err := errors.Join(CheckFolder(dir), os.MkdirAll(dir, privateFolder)); err != nil {
		return err
	}
	previous, _ := Open(os.DirFS(dir)) // nil in an empty folder
	responses = slices.SortedFunc(slices.Values(responses), func(a, b Response) int {
		return compareEntries(a.Entry, b.Entry)
	})
	entries, used := make([]Entry, len(responses)), map[string]bool{indexFile: true}
	for i, response := range responses {
		entries[i] = response.Entry
		if response.Body == nil {
			continue
		}
		name := stem(response.Entry) + ".json"
		for n := 2; used[name]; n++ {
			name = fmt.Sprintf("%s_%d.json", stem(response.Entry), n)
		}
		entries[i].File, used[name] = name, true
		if err := writeAtomically(dir, name, response.Body); err != nil {
			return err
		}
	}
	if err := writeIndex(dir, entries); err != nil || previous == nil {
		return err
	}
	for _, entry := range previous.entries {
		if entry.File != "" && !used[entry.File] {
			_ = os.Remove(filepath.Join(dir, entry.File)) // a leftover is harmless
		}
	}
	return nil
}

func compareEntries(a, b Entry) int {
	return cmp.Or(strings.Compare(a.Path, b.Path), strings.Compare(a.ContentType, b.ContentType))
}

var unplain = regexp.MustCompile(`[^a-z0-9._-]`)

// stem names a file after a path, whatever a server has put in that.
func stem(entry Entry) string {
	name := strings.TrimLeft(unplain.ReplaceAllString(strings.ToLower(entry.Path), "_"), "_.-")
	if IsAggregated(entry.ContentType) {
		name += "_aggregated"
	}
	return cmp.Or(name[:min(len(name), maxStem)], "root")
}

func writeIndex(dir string, entries []Entry) error {
	data, err := json.MarshalIndent(index{Format: Format, Responses: entries}, "", "  ")
	if err != nil {
		return err
	}
	return writeAtomically(dir, indexFile, append(data, '\n'))
}

// writeAtomically shows a reader the old file or the new, never half of one. The file is private to its owner.
func writeAtomically(dir, name string, data []byte) error {
	temp, err := os.CreateTemp(dir, tempPattern)
	if err != nil {
		return err
	}
	_, err = temp.Write(data)
	if err = errors.Join(err, temp.Close()); err == nil {
		err = os.Rename(temp.Name(), filepath.Join(dir, name))
	}
	if err != nil {
		_ = os.Remove(temp.Name())
	}
	return err
}
