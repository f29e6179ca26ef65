package transport

import "log/slog"

// Shared is what a discovery.Cluster and the clients on top of it have in common.
//
// A Cluster embeds it, and [SharedBy] reads it, so that it is no part of the exported API.
type Shared struct {
	conn   *Conn
	logger *slog.Logger
}

// Share returns the value to embed. The connection is nil if there is no cluster.
func Share(conn *Conn, logger *slog.Logger) Shared {
	return Shared{conn, logger}
}

func (s Shared) shared() Shared { return s }

// SharedBy returns the connection and the logger of a value that embeds [Shared].
func SharedBy(owner interface{ shared() Shared }) (*Conn, *slog.Logger) {
	return owner.shared().conn, owner.shared().logger
}
