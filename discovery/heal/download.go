package heal

import (
	"context"
	"errors"
	"sync"

	"github.com/kubefluent/kubefluent/internal/transport"
)

// downloads keeps many requests for one document from downloading it all at once, each into its own memory.
// One goes first, and the others wait for its verdict. Each then still asks the server with its own credentials,
// but with the ETag of the repaired document, so that the server sends no body.
type downloads struct {
	mutex sync.Mutex
	first map[cacheKey]*download
}

type download struct {
	done chan struct{}
	// timeout is set if the server was silent. That is the same for every user, so the others need not wait again.
	timeout error
}

// inOrder runs load at once for the first caller of a key. Any other caller runs it after that first one has ended.
func (ds *downloads) inOrder(ctx context.Context, key cacheKey, load func() error) error {
	ds.mutex.Lock()
	earlier, own := ds.first[key], &download{done: make(chan struct{})}
	if earlier == nil {
		ds.first[key] = own
	}
	ds.mutex.Unlock()

	if earlier != nil {
		select {
		case <-earlier.done:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		if earlier.timeout != nil {
			return earlier.timeout
		}
		return load()
	}
	defer func() {
		ds.mutex.Lock()
		defer ds.mutex.Unlock()
		delete(ds.first, key)
		close(own.done)
	}()
	err := load()
	if errors.As(err, new(*transport.TimeoutError)) {
		own.timeout = err
	}
	return err
}
