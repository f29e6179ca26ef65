package generate

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/kubefluent/kubefluent/fluent/generate/internal/gocode"
	"github.com/kubefluent/kubefluent/internal/text"
)

// Changes describes how a folder differs from an [Output]. The paths are sorted, are relative to the folder, and use
// slashes.
type Changes struct {
	// Written are the files that are new, or have other content.
	Written []string
	// Removed are the files that an earlier run wrote, and that are stale.
	Removed []string

	_ struct{}
}

// Empty reports whether the folder is up to date.
func (c Changes) Empty() bool {
	return len(c.Written)+len(c.Removed) == 0
}

// Compare returns what [Output.Write] would change, or the error with which Write would refuse. It changes nothing.
func (o *Output) Compare(dir string) (Changes, error) {
	root, err := os.OpenRoot(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return Changes{Written: slices.Sorted(maps.Keys(o.Files))}, nil
	}
	if err != nil {
		return Changes{}, err
	}
	defer root.Close()
	return o.plan(root)
}

func (o *Output) plan(root *os.Root) (changes Changes, _ error) {
	own, err := generatedFiles(root)
	if err != nil {
		return changes, fmt.Errorf("reading %s: %w", root.Name(), err)
	}
	held := o.heldGroups(root, own)
	isHeld := func(name string) bool {
		first, _, _ := strings.Cut(name, "/")
		return held[first]
	}
	var obstacles []string
	for _, name := range slices.Sorted(maps.Keys(o.Files)) {
		switch {
		case isHeld(name):
		case own[name]:
			old, err := root.ReadFile(name)
			if err != nil {
				return Changes{}, err
			}
			old = bytes.ReplaceAll(old, []byte("\r\n"), []byte("\n")) // git may have changed the line breaks
			if !bytes.Equal(old, o.Files[name]) {
				changes.Written = append(changes.Written, name)
			}
		default:
			changes.Written = append(changes.Written, name)
			if obstacle := obstacleTo(root, name); obstacle != "" {
				obstacles = append(obstacles, obstacle)
			}
		}
	}
	if len(obstacles) > 0 {
		return Changes{}, fmt.Errorf(
			"nothing was changed: in %s, kubefluent did not generate %s, and will not replace that; move it, or choose another folder",
			root.Name(),
			text.List(slices.Compact(obstacles), 10),
		)
	}
	for _, name := range slices.Sorted(maps.Keys(own)) {
		if o.Files[name] == nil && !isHeld(name) {
			changes.Removed = append(changes.Removed, name)
		}
	}
	return changes, nil
}

// heldGroups returns the files and folders to leave alone, because an earlier run wrote them from input that cannot be
// read now.
func (o *Output) heldGroups(root *os.Root, own map[string]bool) map[string]bool {
	held := map[string]bool{}
	for name := range own {
		if o.incomplete && o.Files[name] == nil { // its kind may be in what was not read
			first, _, _ := strings.Cut(name, "/")
			held[first], held[treeFile(first)] = true, true
		}
	}
	for folder, notes := range o.gaps {
		name := treeFile(folder)
		old, _ := root.ReadFile(name) // what cannot be read is held
		isNew := func(note string) bool { return !bytes.Contains(old, []byte(note)) }
		if own[name] && (o.Files[name] == nil || slices.ContainsFunc(notes, isNew)) {
			held[name], held[folder] = true, true
		}
	}
	return held
}

// obstacleTo returns the path of a file or a link that is in the way of a new file or of one of its folders, or "".
func obstacleTo(root *os.Root, name string) string {
	for end := range len(name) + 1 {
		if end < len(name) && name[end] != '/' {
			continue
		}
		if info, err := root.Lstat(name[:end]); err == nil && (end == len(name) || !info.IsDir()) {
			return name[:end]
		}
	}
	return ""
}

// generatedFiles returns the files that an earlier run wrote into this folder. It follows no symbolic link.
func generatedFiles(root *os.Root) (map[string]bool, error) {
	own := map[string]bool{}
	return own, fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil && (name == "." || !errors.Is(err, fs.ErrPermission)):
			return err
		case entry.IsDir() && strings.Count(name, "/") > 1: // below GROUP/VERSION
			return fs.SkipDir
		case entry.Type().IsRegular() && strings.HasSuffix(name, ".go") && startsWith(root, name, gocode.Header(name)):
			own[name] = true
		}
		return nil
	})
}

func startsWith(root *os.Root, name, header string) bool {
	file, err := root.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, len(header))
	_, err = io.ReadFull(file, start)
	return err == nil && string(start) == header
}
