package fluent

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/internal/setup"
	"github.com/kubefluent/kubefluent/internal/transport"
)

// Client calls one cluster. It is safe for concurrent use, and there is nothing to close.
type Client struct {
	cluster  *discovery.Cluster
	config   *rest.Config
	conn     *transport.Conn // nil if there is only a document
	throttle flowcontrol.RateLimiter
	logger   *slog.Logger
	maxBytes int
	tree     atomic.Pointer[tree]
}

var errOffline = errors.New("this client was made from a document alone, and has no cluster to call")

// New loads a cluster's API, and returns a client for it. The context bounds
// only this call, and config is not changed.
//
// A broken add-on is a warning. New fails only if nothing at all is usable,
// with a [*discovery.LoadError], or under [discovery.Strict].
func New(ctx context.Context, config *rest.Config, options ...discovery.Option) (*Client, error) {
	chosen := setup.Apply(options)
	c := &Client{logger: chosen.Logger, maxBytes: chosen.Limits.Bytes}
	var err error
	if config != nil {
		if c.conn, err = transport.New(config, chosen.HTTPClient, c.maxBytes); err != nil {
			return nil, err
		}
		options = append(slices.Clip(options), discovery.WithHTTPClient(c.conn.Client))
		c.config, c.throttle = transport.CopyConfig(config), config.RateLimiter
		if c.throttle == nil && config.QPS > 0 {
			c.throttle = flowcontrol.NewTokenBucketRateLimiter(config.QPS, cmp.Or(config.Burst, rest.DefaultBurst))
		}
	}
	if c.cluster, err = discovery.Load(ctx, config, options...); err != nil {
		return nil, err
	}
	return c, nil
}

// Cluster returns what the client knows of the cluster, for a RESTMapper, for schemas and for validation.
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

// Run refreshes about once in each interval. It blocks until the context ends, and returns why.
func (c *Client) Run(ctx context.Context, interval time.Duration) error {
	return c.cluster.Run(ctx, interval)
}

// Warnings returns what was repaired, skipped or worked around to build the current catalog.
func (c *Client) Warnings() diag.Warnings {
	return c.Catalog().Warnings()
}

// Config returns a copy of the configuration that the client was made with, or nil if there was none.
func (c *Client) Config() *rest.Config {
	if c.config == nil {
		return nil
	}
	return transport.CopyConfig(c.config)
}
