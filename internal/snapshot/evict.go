package snapshot

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"
)

const serverPrefix = "server-"

var serverFolder = regexp.MustCompile(`^` + serverPrefix + `[0-9a-f]{24}$`)

// evict deletes files until the caches under root fit, starting with the
// server that was used longest ago. It touches only folders of our naming,
// and gives up quietly on what it cannot read or delete.
func evict(root string, maxTotal int64) {
	type stored struct {
		fs.FileInfo
		dir     string
		dirUsed time.Time
	}
	var files []stored
	var total int64
	for _, folder := range infosIn(root) {
		if !folder.IsDir() || !serverFolder.MatchString(folder.Name()) {
			continue
		}
		dir := filepath.Join(root, folder.Name())
		for _, file := range infosIn(dir) {
			files, total = append(files, stored{file, dir, folder.ModTime()}), total+file.Size()
		}
	}
	slices.SortFunc(files, func(a, b stored) int {
		return cmp.Or(a.dirUsed.Compare(b.dirUsed), a.ModTime().Compare(b.ModTime()))
	})
	for _, file := range files {
		if total > maxTotal && os.Remove(filepath.Join(file.dir, file.Name())) == nil {
			total -= file.Size()
			_ = os.Remove(file.dir) // succeeds once it is empty
		}
	}
}

func infosIn(dir string) (infos []fs.FileInfo) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			infos = append(infos, info)
		}
	}
	return infos
}
