package heal

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestConcurrentCallersShareOnePieceOfWork(t *testing.T) {
	c := newCache(1 << 20)
	var made atomic.Int64
	for version := range uint64(2) {
		var callers sync.WaitGroup
		for range 16 {
			callers.Go(func() {
				_, err := c.getOrMake(t.Context(), cacheKey{}, entry{digest: version},
					func() (entry, error) { made.Add(1); return entry{}, nil })
				assert.NoError(t, err)
			})
		}
		callers.Wait()
	}
	assert.EqualValues(t, 2, made.Load())
	assert.Len(t, c.entries, 1, "a new version replaces the old")
}

func TestACanceledCallerNeitherWaitsNorFailsAnother(t *testing.T) {
	c := newCache(1 << 20)
	canceled, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := c.getOrMake(t.Context(), cacheKey{}, entry{}, func() (entry, error) {
		_, err := c.getOrMake(canceled, cacheKey{}, entry{}, nil)
		return entry{}, err
	})
	require.ErrorIs(t, err, context.Canceled)
	made, err := c.getOrMake(t.Context(), cacheKey{}, entry{}, func() (entry, error) { return entry{valid: true}, nil })
	require.NoError(t, err)
	assert.True(t, made.valid)
}

func TestTheLeastRecentlyUsedGoesFirst(t *testing.T) {
	c := newCache(25_000)
	put := func(path string, size int) { c.put(&entry{key: cacheKey{path: path}, body: make([]byte, size)}) }
	put("a", 10_000)
	put("b", 10_000)
	c.get(cacheKey{path: "a"})
	put("c", 10_000)
	put("huge", 30_000)
	for path, kept := range map[string]bool{"a": true, "b": false, "c": true, "huge": false} {
		assert.Equal(t, kept, c.get(cacheKey{path: path}) != nil, path)
	}
	assert.LessOrEqual(t, c.size, c.capacity)
}
