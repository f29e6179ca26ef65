package fluent

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent/internal/track"
	"github.com/kubefluent/kubefluent/internal/transport"
)

// Client calls one cluster. It is safe for concurrent use, and there is nothing to close.
type Client struct {
	cluster  *discovery.Cluster
	conn     *transport.Conn // nil if there is only a document
	logger   *slog.Logger
	trackers *track.Group
	tree     atomic.Pointer[tree]
}

var errOffline = errors.New("this client was made from a document alone, and has no cluster to call")

// New loads a cluster's API, and returns a client for it. The context bounds
// only this call, and config is not changed.
//
// A broken add-on causes a warning, and not an error. New fails with a [*discovery.LoadError] if no source is usable.
// With [discovery.Strict], it also fails on the chosen warnings.
func New(ctx context.Context, config *rest.Config, options ...discovery.Option) (*Client, error) {
	cluster, err := discovery.Load(ctx, config, options...)
	if err != nil {
		return nil, err
	}
	return FromCluster(cluster), nil
}

// FromCluster returns a client for a cluster that is already loaded, such as the cluster of a RESTMapper. The client
// shares the cluster's connection, rate limit and catalog.
func FromCluster(cluster *discovery.Cluster) *Client {
	shared := transport.SharedBy(cluster)
	trackers := &track.Group{Cluster: cluster, Grace: track.DefaultGrace}
	return &Client{cluster: cluster, conn: shared.Conn, logger: shared.Logger, trackers: trackers}
}

// Cluster returns the client's [discovery.Cluster], which provides a RESTMapper, and the schemas for validation.
func (c *Client) Cluster() *discovery.Cluster {
	return c.cluster
}

// Catalog returns what the cluster serves, as last seen.
func (c *Client) Catalog() *discovery.Catalog {
	return c.cluster.Catalog()
}

// Refresh reads the cluster's description again; see [discovery.Cluster.Refresh].
func (c *Client) Refresh(ctx context.Context) error {
	return c.cluster.Refresh(ctx)
}

// Run refreshes about once in each interval. It blocks until the context ends, and returns the reason why the context
// ended.
func (c *Client) Run(ctx context.Context, interval time.Duration) error {
	return c.cluster.Run(ctx, interval)
}

// Changes yields each API that is added, is removed, fails or recovers; see [discovery.Cluster.Changes].
func (c *Client) Changes(ctx context.Context, groups ...string) iter.Seq[discovery.Change] {
	return c.cluster.Changes(ctx, groups...)
}

// Warnings returns what was repaired, skipped or worked around to build the current catalog.
func (c *Client) Warnings() diag.Warnings {
	return c.Catalog().Warnings()
}

// Config returns a copy of the configuration that the client was made with, or nil if there was none.
func (c *Client) Config() *rest.Config {
	if c.conn == nil {
		return nil
	}
	return transport.CopyConfig(c.conn.Config)
}

func (c *Client) confirm(ctx context.Context, gv schema.GroupVersion, maxAge time.Duration) error {
	return transport.SharedBy(c.cluster).Confirm(ctx, gv, maxAge)
}
