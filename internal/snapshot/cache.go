package snapshot

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// Cache is one server's snapshot, kept up to date response by response. A nil Cache holds nothing.
//
// Processes share it without locks. A file is named after its checksum and
// never changes, and the index is replaced whole; so the worst that a race can
// do is lose an entry, which costs one download.
type Cache struct {
	root, dir          string
	maxTotal, maxBytes int64

	mutex    sync.Mutex
	entries  map[string]Entry // by path
	added    map[string]Entry // since the last Flush
	frozen   bool             // the folder is a later release's
	problems []error
}

// OpenCache returns the cache of a server, under a root that all servers share.
func OpenCache(root, server string, maxTotal int64, maxBytes int) *Cache {
	digest := sha256.Sum256([]byte(server))
	c := &Cache{
		root: root, dir: filepath.Join(root, fmt.Sprintf("%s%x", serverPrefix, digest[:12])),
		maxTotal: maxTotal, maxBytes: int64(maxBytes), added: map[string]Entry{},
	}
	var err error
	if c.entries, err = c.readIndex(); err != nil && !errors.Is(err, fs.ErrNotExist) {
		c.problems, c.frozen = append(c.problems, err), errors.Is(err, errNewer)
	}
	now := time.Now()
	_ = os.Chtimes(c.dir, now, now) // marks it as used, if it is there
	return c
}

func (c *Cache) readIndex() (map[string]Entry, error) {
	entries := map[string]Entry{}
	s, err := Open(os.DirFS(c.dir))
	if err != nil {
		return entries, err
	}
	for _, entry := range s.entries {
		entries[entry.Path] = entry
	}
	return entries, nil
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func cacheFileName(r Response) string {
	return fmt.Sprintf("%s.%d-%08x.json", stem(r.Entry), len(r.Body), crc32.Checksum(r.Body, castagnoli))
}

// Get returns the stored response for a path, if it is whole and there is a way to revalidate it.
func (c *Cache) Get(path string) (Response, bool) {
	if c == nil {
		return Response{}, false
	}
	c.mutex.Lock()
	response := Response{Entry: c.entries[path]}
	c.mutex.Unlock()
	if response.File == "" || response.ETag == "" && response.Hash == "" {
		return Response{}, false
	}
	var err error
	response.Body, err = readFile(os.DirFS(c.dir), response.File, int(c.maxBytes))
	if err == nil && cacheFileName(response) == response.File {
		return response, true
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	delete(c.entries, path)
	if err == nil {
		err = fmt.Errorf("%s does not match its checksum", response.File)
	}
	if !errors.Is(err, fs.ErrNotExist) { // another process may have replaced it
		c.problems = append(c.problems, err)
	}
	return Response{}, false
}

// Put stores a response. It is in the index after the next [Cache.Flush].
func (c *Cache) Put(response Response) {
	if c == nil || c.frozen || int64(len(response.Body)) > c.maxTotal {
		return
	}
	response.File = cacheFileName(response)
	c.mutex.Lock()
	known := c.entries[response.Path] == response.Entry
	c.mutex.Unlock()
	if known {
		return
	}
	err := os.MkdirAll(c.dir, privateFolder)
	if err == nil {
		err = writeAtomically(c.dir, response.File, response.Body)
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if err != nil {
		c.problems = append(c.problems, err)
		return
	}
	c.entries[response.Path], c.added[response.Path] = response.Entry, response.Entry
}

// Flush writes the index and enforces the size. It returns the first thing that went wrong since the last time.
func (c *Cache) Flush() error {
	if c == nil {
		return nil
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if len(c.added) > 0 {
		c.entries, _ = c.readIndex() // with what other processes have added; a damaged one is replaced
		var replaced []string
		for path, entry := range c.added {
			if old := c.entries[path]; old.File != entry.File && old.File != "" {
				replaced = append(replaced, old.File)
			}
			c.entries[path] = entry
		}
		clear(c.added)
		if err := writeIndex(c.dir, slices.SortedFunc(maps.Values(c.entries), compareEntries)); err != nil {
			c.problems = append(c.problems, err)
		}
		for _, name := range replaced {
			_ = os.Remove(filepath.Join(c.dir, name)) // eviction gets what this leaves
		}
		evict(c.root, c.maxTotal)
	}
	if len(c.problems) == 0 {
		return nil
	}
	first := c.problems[0]
	c.problems = nil
	return fmt.Errorf("%s: %w", c.dir, first)
}
