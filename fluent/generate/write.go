package generate

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
)

// Write brings a folder up to date, and returns what it changed. It creates the folder if necessary.
//
// Write replaces or removes only the files that an earlier run wrote there, which it recognises by their first line.
// If another file has the name of a generated file, or if writing fails, the folder stays unchanged. Files get the
// mode 0666 and folders 0777, less the umask.
func (o *Output) Write(dir string) (Changes, error) {
	if err := os.MkdirAll(dir, folderMode); err != nil {
		return Changes{}, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return Changes{}, err
	}
	defer root.Close()
	changes, err := o.plan(root)
	if err != nil || changes.Empty() {
		return changes, err
	}
	t := transaction{
		root:    root,
		staging: ".kubefluent-" + rand.Text(),
	} // the go command ignores a name with a dot first
	if err := root.Mkdir(t.staging, folderMode); err != nil {
		return Changes{}, fmt.Errorf("nothing was changed in %s: %w", dir, err)
	}
	if err := t.run(changes, o.Files); err != nil {
		if undoErr := t.rollBack(); undoErr != nil {
			return Changes{}, fmt.Errorf(
				"writing to %s: %w; the old files could not all be put back, and are in %s: %w", dir, err, t.staging,
				undoErr,
			)
		}
		return Changes{}, errors.Join(fmt.Errorf("nothing was changed in %s: %w", dir, err), root.RemoveAll(t.staging))
	}
	for _, name := range changes.Removed {
		for folder := path.Dir(name); folder != "." && root.Remove(folder) == nil; { // only an empty one goes
			folder = path.Dir(folder)
		}
	}
	return changes, root.RemoveAll(t.staging)
}

// The modes are those of any source file, less the umask.
const (
	fileMode   = 0o666
	folderMode = 0o777
)

// transaction changes a folder by steps that can be undone.
type transaction struct {
	root    *os.Root
	staging string
	undos   []func() error
}

// run first writes every new file into the staging folder, so that a full disk stops it before any old file has
// changed.
func (t *transaction) run(changes Changes, files map[string][]byte) error {
	staged := func(state string, i int) string { return t.staging + "/" + state + strconv.Itoa(i) }
	for i, name := range changes.Written {
		if err := t.root.WriteFile(staged("new", i), files[name], fileMode); err != nil {
			return err
		}
	}
	for i, name := range slices.Concat(changes.Written, changes.Removed) {
		if err := t.move(name, staged("old", i)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if i >= len(changes.Written) {
			continue
		}
		if err := t.makeFolder(path.Dir(name)); err != nil {
			return err
		}
		if err := t.move(staged("new", i), name); err != nil {
			return err
		}
	}
	return nil
}

func (t *transaction) move(from, to string) error {
	err := t.root.Rename(from, to)
	if err == nil {
		t.undos = append(t.undos, func() error { return t.root.Rename(to, from) })
	}
	return err
}

func (t *transaction) makeFolder(name string) error {
	if _, err := t.root.Lstat(name); err == nil {
		return nil
	}
	if err := t.makeFolder(path.Dir(name)); err != nil {
		return err
	}
	err := t.root.Mkdir(name, folderMode)
	if err == nil {
		t.undos = append(t.undos, func() error { return t.root.Remove(name) })
	}
	return err
}

func (t *transaction) rollBack() (err error) {
	for _, undo := range slices.Backward(t.undos) {
		err = errors.Join(err, undo())
	}
	return err
}
