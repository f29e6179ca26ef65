package discovery

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/setup"
	"github.com/kubefluent/kubefluent/internal/snapshot"
	"github.com/kubefluent/kubefluent/internal/transport"
)

// Cluster holds the current [Catalog] of an API server, and keeps it fresh.
// It is safe for concurrent use, and runs nothing unless it is called.
type Cluster struct {
	options setup.Options
	fetcher *fetcher // nil if the description came from a document
	catalog atomic.Pointer[Catalog]
	lookups atomic.Pointer[lookups]

	version  memo[string]
	listings memo[*listing]
	groups   memo[*api]
	index    memo[v3Index]
	specs    memo[*spec]

	flights      flights
	misses       *rate.Limiter
	rereadCursor int // used by one refresh at a time
}

// Load reads a cluster's description. The context bounds only this call, and config is not changed.
//
// Whatever is broken becomes a warning in the catalog. If nothing is usable, the error is a [*LoadError].
func Load(ctx context.Context, config *rest.Config, options ...Option) (*Cluster, error) {
	c, err := newCluster(config, options)
	if err != nil {
		return nil, err
	}
	if doc := c.options.Document; doc != nil {
		c.publish(ctx, catalogOfDocument(doc))
	} else if err := c.load(ctx, scope{everything: true}); err != nil {
		return nil, err
	}
	if c.options.Strict {
		refused := c.Catalog().Check()
		if len(c.options.StrictCodes) > 0 {
			refused = refused.Only(c.options.StrictCodes...)
		}
		if err := refused.Err(); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func newCluster(config *rest.Config, options []Option) (*Cluster, error) {
	c := &Cluster{options: setup.Apply(options), misses: rate.NewLimiter(missesPerSecond, missBurst)}
	c.catalog.Store(&Catalog{})
	c.lookups.Store(&lookups{})
	if c.options.Document != nil {
		return c, nil
	}
	conn, err := transport.New(config, c.options.HTTPClient, c.options.Limits.Bytes)
	if err != nil {
		return nil, err
	}
	c.fetcher = &fetcher{conn: conn, deadline: config.Timeout}
	if c.options.CacheDir != "" {
		c.fetcher.cache = snapshot.OpenCache(c.options.CacheDir, conn.Address(""), c.options.CacheBytes, c.options.Limits.Bytes)
	}
	return c, nil
}

// Catalog returns the current catalog.
func (c *Cluster) Catalog() *Catalog {
	return c.catalog.Load()
}

// load builds and publishes a catalog. Only one runs at a time.
func (c *Cluster) load(ctx context.Context, want scope) error {
	last := c.Catalog()
	next := c.gather(ctx, last, want)
	if err := context.Cause(ctx); err != nil {
		return errors.Join(err, next.loadError())
	}
	if err := c.fetcher.cache.Flush(); err != nil {
		next.survey.warnings = append(next.survey.warnings, c.cacheWarning(err))
	}
	if last.isBlank() {
		if next.standIn(); next.isEmpty() {
			return next.loadError()
		}
	}
	c.publish(ctx, next.indexed())
	if next.isBlind() && !last.isBlank() {
		return &LoadError{Attempts: next.survey.attempts()}
	}
	return nil
}

// gather asks for discovery and for the documents side by side, and takes the rest from the last catalog.
func (c *Cluster) gather(ctx context.Context, last *Catalog, want scope) *Catalog {
	withSpec := want.everything && (!c.options.OnDemand || c.options.Strict)
	next := &Catalog{serverVersion: last.serverVersion, description: last.description}

	var v2 *spec
	var v2Failed *Attempt
	fetchV2 := func() { v2, v2Failed = c.fetchSpec(ctx, request{path: v2Path, silence: c.options.ClusterTimeout}) }
	var side sync.WaitGroup
	if withSpec {
		side.Go(fetchV2)
	}
	if want.everything {
		side.Go(func() { next.serverVersion = c.serverVersion(ctx, last.serverVersion) })
	}
	next.survey = c.survey(ctx, last, want)
	side.Wait()

	if last.isBlank() && !withSpec && next.failed != [2]*Attempt{} { // a spec must stand in for discovery
		fetchV2()
		withSpec = true
	}
	switch serverIsAway := next.isBlind() && v2Failed != nil; {
	case withSpec && (last.isBlank() || !serverIsAway):
		next.description = c.describe(ctx, &next.survey, v2, v2Failed)
		if len(next.specs) == 0 && len(last.specs) > 0 { // what was read before is better than nothing
			next.source, next.specs, next.outdated = last.source, last.specs, last.changedIn(next)
		}
	case last.isBlank():
		next.source = SourceDiscovery
	default:
		next.outdated = last.changedIn(next)
	}
	return next
}

func (c *Cluster) cacheWarning(err error) diag.Warning {
	return warningAbout(schema.GroupVersion{}, diag.CacheUnusable, diag.Skipped, c.options.CacheDir, "the cache was ignored: "+err.Error())
}

// publish makes a catalog current, and logs the warnings that are new.
func (c *Cluster) publish(ctx context.Context, next *Catalog) {
	last := c.Catalog()
	c.lookups.Store(&lookups{}) // a schema can change while discovery does not
	if next.sameAs(last) {
		return // what callers built on the last one, such as the tree, stays good
	}
	c.catalog.Store(next)

	served := func(path string) bool {
		gv := groupVersionOf(strings.TrimPrefix(path, v3Path))
		return gv.Empty() || next.byGV[gv] != nil
	}
	c.groups.retain(served)
	c.specs.retain(served)

	known := map[warningKey]bool{}
	for _, w := range last.Warnings() {
		known[keyOf(w)] = true
	}
	c.log(ctx, slices.DeleteFunc(next.Warnings(), func(w diag.Warning) bool { return known[keyOf(w)] }))
}

func (c *Cluster) log(ctx context.Context, warnings diag.Warnings) {
	for _, w := range warnings {
		c.options.Logger.WarnContext(ctx, "fault in the cluster's API", "warning", w)
	}
}

// warningKey identifies a fault across refreshes and sources. Messages hold details that come and go, such as ports.
type warningKey struct {
	code             diag.Code
	subject, pointer string
}

func keyOf(w diag.Warning) warningKey {
	return warningKey{w.Code, w.Subject, w.Pointer}
}

// changedIn returns the group-versions that c's documents no longer describe rightly, given a later survey.
func (c *Catalog) changedIn(next *Catalog) map[schema.GroupVersion]bool {
	changed := map[schema.GroupVersion]bool{}
	for _, a := range c.apis {
		changed[a.gv] = true
	}
	for _, a := range next.apis {
		known := c.byGV[a.gv]
		if known != nil && slices.EqualFunc(known.resources, a.resources, func(x, y Resource) bool { return x.Name == y.Name }) {
			delete(changed, a.gv)
		}
	}
	maps.Copy(changed, c.outdated)
	return changed
}
