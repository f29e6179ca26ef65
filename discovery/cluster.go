package discovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/parallel"
	"github.com/kubefluent/kubefluent/internal/snapshot"
	"github.com/kubefluent/kubefluent/internal/transport"
)

// Cluster holds the current [Catalog] of an API server, and refreshes it. It is safe for concurrent use. It sends
// requests only while one of its methods is running.
type Cluster struct {
	connection
	options options
	fetcher *fetcher // nil if the description came from a document
	catalog atomic.Pointer[Catalog]

	clock clock
	// Each path on the server has its latest result here. No request waits for one to another path.
	version       shared[parsed[versions]]
	roots         [2]shared[parsed[*listing]]
	groupVersions sharedByKey[schema.GroupVersion, parsed[*api]]
	index         shared[parsed[v3Index]]
	specs         sharedByKey[string, parsed[*spec]]

	// documentsSince is how old a document may be when it is asked for.
	documentsSince atomic.Pointer[time.Time]
	refreshes      shared[error]
	misses         pacer
	poller         poller

	publishing  sync.Mutex // never held during a request
	description description
}

type connection = transport.Shared

// Load reads a cluster's description. The context bounds only this call, and config is not changed.
//
// A broken API causes a warning in the catalog, and not an error. If no source is usable, the error is a [*LoadError].
func Load(ctx context.Context, config *rest.Config, options ...Option) (*Cluster, error) {
	c, err := newCluster(config, settle(options))
	if err != nil {
		return nil, err
	}
	if err := c.firstLoad(ctx); err != nil {
		return nil, err
	}
	return c, nil
}

func newCluster(config *rest.Config, o options) (c *Cluster, err error) {
	var conn *transport.Conn
	if config != nil || o.document == nil {
		if conn, err = transport.New(config, o.httpClient, o.limits.Bytes); err != nil {
			return nil, err
		}
	}
	c = &Cluster{options: o}
	c.connection = transport.Share(transport.Common{Conn: conn, Logger: o.logger, Confirm: c.confirm})
	c.catalog.Store(new(Catalog).indexed())
	if o.document == nil {
		c.fetcher = &fetcher{conn: conn}
		if o.cacheDir != "" {
			c.fetcher.cache = snapshot.OpenCache(o.cacheDir, conn.Address(""), o.cacheBytes, o.limits.Bytes)
		}
	}
	return c, nil
}

// Catalog returns the current catalog.
func (c *Cluster) Catalog() *Catalog {
	return c.catalog.Load()
}

func (c *Cluster) firstLoad(ctx context.Context) error {
	if c.fetcher == nil {
		c.catalog.Store(catalogOfDocument(c.options.document))
		c.log(ctx, c.Catalog().Warnings())
	} else if err := c.load(ctx); err != nil {
		return err
	}
	if !c.options.strict {
		return nil
	}
	refused := c.Catalog().Check()
	if len(c.options.strictCodes) > 0 {
		refused = refused.Only(c.options.strictCodes...)
	}
	return refused.Err()
}

// Refresh reads the cluster's description again. A document that has not changed is neither downloaded nor parsed. If
// a group does not respond, the catalog keeps its last known resources, and marks them as stale. Refresh fails only if
// discovery as a whole does not respond.
//
// Concurrent callers share one refresh, which continues while any of them waits for it.
func (c *Cluster) Refresh(ctx context.Context) error {
	if c.fetcher == nil {
		return nil
	}
	//nolint:staticcheck // the error is the value
	load := func(ctx context.Context, _ error) (error, *Attempt) { return c.load(ctx), nil }
	refresh := c.refreshes.get(ctx, &c.clock, c.clock.now(), load)
	if refresh.failed != nil {
		return refresh.failed.Err
	}
	return refresh.value
}

// Run refreshes about once in each interval, and logs the failures. It blocks until the context ends, and returns the
// reason why the context ended.
func (c *Cluster) Run(ctx context.Context, interval time.Duration) error {
	if interval <= 0 {
		return fmt.Errorf("the refresh interval must be positive, not %s", interval)
	}
	for transport.Sleep(ctx, wait.Jitter(interval, 0.1)) == nil {
		if err := c.Refresh(ctx); err != nil && ctx.Err() == nil {
			c.options.logger.WarnContext(ctx, "could not refresh the cluster's API", "error", err)
		}
	}
	return context.Cause(ctx)
}

// load asks for discovery and for the documents concurrently, and publishes them.
func (c *Cluster) load(ctx context.Context) error {
	since, first := c.clock.now(), c.Catalog().isBlank()
	withSpec := !c.options.onDemand || c.options.strict
	var others sync.WaitGroup
	others.Go(func() { c.readVersion(ctx, since) })
	if withSpec {
		others.Go(func() { _, _ = c.readSpec(ctx, since, c.wholeDocument(v2Path)) })
	}
	c.readRoots(ctx, since)
	due := slices.DeleteFunc(c.listed(), func(entry *api) bool { return !c.needsOwnURL(entry) })
	parallel.Each(len(due), func(i int) { _ = c.readGroupVersion(ctx, since, due[i]) })
	if !first {
		c.publish(ctx) // lookups need not wait for the documents
	}
	others.Wait()

	now, next := c.served(c.Catalog()), c.Catalog().description
	next.source = cmp.Or(next.source, SourceDiscovery)
	if withSpec || first && now.failed != [2]*Attempt{} { // a document must stand in for discovery
		next = c.describe(ctx, since, &now, c.Catalog().description)
	}
	failure := &LoadError{Attempts: slices.Concat(now.attempts(), next.attempts)}
	if err := context.Cause(ctx); err != nil {
		return errors.Join(err, failure)
	}
	if first && len(next.specs) == 0 &&
		!slices.ContainsFunc(now.apis, func(a *api) bool { return a.failure == nil || len(a.resources) > 0 }) {
		return failure
	}
	next.cacheFaults = c.flushCache()
	c.publishing.Lock()
	c.description = next
	c.publishing.Unlock()
	c.publish(ctx)
	if c.expireDocuments(since); first {
		return nil
	}
	return now.blindError()
}

// flushCache returns a warning if the cache could not be read or written.
func (c *Cluster) flushCache() diag.Warnings {
	err := c.fetcher.cache.Flush()
	if err == nil {
		return nil
	}
	return diag.Warnings{
		warningAbout(
			schema.GroupVersion{},
			diag.CacheUnusable,
			diag.Skipped,
			c.options.cacheDir,
			"the cache was ignored: "+err.Error(),
		),
	}
}
