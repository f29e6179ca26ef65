package transport

import (
	"context"
	"log/slog"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Common is what a discovery.Cluster and the clients on top of it have in common.
type Common struct {
	// Conn is nil if there is no cluster.
	Conn   *Conn
	Logger *slog.Logger
	// Confirm makes sure that what the catalog says of one group-version is at most maxAge old.
	Confirm func(ctx context.Context, gv schema.GroupVersion, maxAge time.Duration) error
}

// Shared hides a [Common] from the exported API: a Cluster embeds it, and [SharedBy] reads it.
type Shared struct {
	common Common
}

// Share returns the value to embed.
func Share(common Common) Shared {
	return Shared{common}
}

func (s Shared) shared() Common { return s.common }

// SharedBy returns what a value that embeds [Shared] holds.
func SharedBy(owner interface{ shared() Common }) Common {
	return owner.shared()
}
