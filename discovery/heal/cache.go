package heal

import (
	"container/list"
	"context"
	"crypto/sha256"
	"fmt"
	"hash/maphash"
	"sync"
)

// product says which result of the work on a document a cache entry holds.
type product int

const (
	jsonVerdict     product = iota // with the repair, if one is needed
	protobufVerdict                // on the server's own protobuf
	builtFromV3                    // as JSON
	converted                      // our own protobuf
	withoutETag                    // no product: a turn at downloading a damaged document that cannot be asked for by ETag
)

type cacheKey struct {
	host, path string
	product    product
}

// entry is one product, of one version of its input. It does not change once it is stored.
type entry struct {
	key cacheKey
	// digest and serverETag identify the input.
	digest     uint64
	serverETag string

	// valid is set if the input is fit for the client as it is.
	valid bool
	// body is what the client gets instead, under an ETag of its own.
	body []byte
	etag string
}

// ownEntry has an ETag that is the same in every process, so that a client's cache on disk stays useful.
func ownEntry(body []byte) entry {
	return entry{body: body, etag: fmt.Sprintf(`"healed-%x"`, sha256.Sum256(body))}
}

func (e *entry) size() int {
	const overhead = 400 // the entry itself, and its place in the list and the map
	return overhead + len(e.key.host) + len(e.key.path) + len(e.serverETag) + cap(e.body)
}

var seed = maphash.MakeSeed()

// digestOf is quick enough to take of every response. Its seed is random, so nobody can prepare a collision.
func digestOf(data []byte) uint64 {
	return maphash.Bytes(seed, data)
}

// cache keeps the latest entry of each key, and drops the least recently used ones past a size.
type cache struct {
	mutex          sync.Mutex
	size, capacity int
	entries        map[cacheKey]*list.Element
	byUse          list.List                  // of *entry, the most recent first
	making         map[cacheKey]chan struct{} // closed when the work ends
}

func newCache(capacity int) *cache {
	return &cache{capacity: capacity, entries: map[cacheKey]*list.Element{}, making: map[cacheKey]chan struct{}{}}
}

func (c *cache) get(key cacheKey) *entry {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	element := c.entries[key]
	if element == nil {
		return nil
	}
	c.byUse.MoveToFront(element)
	return element.Value.(*entry)
}

func (c *cache) put(e *entry) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if old := c.entries[e.key]; old != nil {
		c.remove(old)
	}
	if e.size() > c.capacity {
		return
	}
	c.entries[e.key] = c.byUse.PushFront(e)
	for c.size += e.size(); c.size > c.capacity; {
		c.remove(c.byUse.Back())
	}
}

func (c *cache) remove(element *list.Element) {
	e := c.byUse.Remove(element).(*entry)
	delete(c.entries, e.key)
	c.size -= e.size()
}

// getOrMake returns the entry for the input that origin identifies. Concurrent callers take turns, so the work is done
// once, and a caller that is canceled does not make the others fail.
func (c *cache) getOrMake(ctx context.Context, key cacheKey, origin entry, work func() (entry, error)) (*entry, error) {
	release, err := c.takeTurn(ctx, key)
	if err != nil {
		return nil, err
	}
	defer release()
	var made entry
	if known := c.get(key); known != nil && known.digest == origin.digest {
		made = *known
	} else if made, err = work(); err != nil {
		return nil, err
	}
	made.key, made.digest, made.serverETag = key, origin.digest, origin.serverETag
	c.put(&made)
	return &made, nil
}

func (c *cache) takeTurn(ctx context.Context, key cacheKey) (release func(), _ error) {
	for {
		c.mutex.Lock()
		done, taken := c.making[key]
		if !taken {
			done = make(chan struct{})
			c.making[key] = done
		}
		c.mutex.Unlock()
		if !taken {
			return func() {
				c.mutex.Lock()
				defer c.mutex.Unlock()
				delete(c.making, key)
				close(done)
			}, nil
		}
		select {
		case <-done:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}
