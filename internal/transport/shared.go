package transport

import (
	"context"
	"log/slog"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/lru"
)

// Common is what a discovery.Cluster and the clients on top of it have in common.
type Common struct {
	// Conn is nil if there is no cluster.
	Conn   *Conn
	Logger *slog.Logger
	// Confirm makes sure that what the catalog says of one group-version is at most maxAge old.
	Confirm func(ctx context.Context, gv schema.GroupVersion, maxAge time.Duration) error
	// Memory holds small notes that one call leaves for the next, under keys of the caller's own types. It forgets the oldest.
	Memory *lru.Cache
}

// Shared hides a [Common] from the exported API: a Cluster embeds it, and [SharedBy] reads it.
type Shared struct {
	common Common
}

// maxNotes is enough for some thousands of owners with a dozen operands each.
const maxNotes = 1 << 16

// Share returns the value to embed.
func Share(common Common) Shared {
	common.Memory = lru.New(maxNotes)
	return Shared{common}
}

func (s Shared) shared() Common { return s.common }

// SharedBy returns what a value that embeds [Shared] holds.
func SharedBy(owner interface{ shared() Common }) Common {
	return owner.shared()
}
