package discovery

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/parallel"
	"github.com/kubefluent/kubefluent/openapi"
)

// failureLife is how long a failed lookup is remembered, so that a hanging document costs many callers one wait.
const failureLife = 5 * time.Second

// lookups are the documents that were asked for since the last refresh.
type lookups struct {
	index lookup[v3Index]
	whole lookup[*spec]
	docs  sync.Map // schema.GroupVersion → *lookup[*spec]
}

// lookup is one fetch that callers share. If the one who makes it gives up, the next takes over.
type lookup[T any] struct {
	once     sync.Once
	turn     chan struct{}
	value    T
	failed   *Attempt
	done     bool
	failedAt time.Time
}

func (l *lookup[T]) get(ctx context.Context, fetch func() (T, *Attempt)) (none T, _ *Attempt) {
	l.once.Do(func() { l.turn = make(chan struct{}, 1) })
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return none, &Attempt{Err: context.Cause(ctx)}
	}
	if !l.done || l.failed != nil && time.Since(l.failedAt) > failureLife {
		l.value, l.failed = fetch()
		l.done, l.failedAt = ctx.Err() == nil, time.Now()
	}
	return l.value, l.failed
}

// Document returns the best description of a group-version, which it fetches
// once between refreshes. That is its own document under /openapi/v3 where one
// is usable, because /openapi/v2 drops much of a CRD's schema.
func (c *Cluster) Document(ctx context.Context, gv schema.GroupVersion) (*openapi.Document, error) {
	if c.fetcher == nil {
		return c.options.Document, nil
	}
	defer c.flushCache(ctx)
	current := c.lookups.Load()
	own, v3Failed := c.ownDocument(ctx, current, gv)
	if own != nil {
		return own.doc, nil
	}
	whole, v2Failed := current.whole.get(ctx, func() (*spec, *Attempt) {
		path := v2Path
		if c.Catalog().source == SourceSwagger {
			path = swaggerPath
		}
		return c.fetchSpec(ctx, request{path: path, silence: c.options.ClusterTimeout})
	})
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	if whole != nil && whole.covers[gv] {
		return whole.doc, nil
	}
	for _, loaded := range c.Catalog().specs { // what was read at the start is better than nothing
		if loaded.covers[gv] {
			return loaded.doc, nil
		}
	}
	switch known := c.Catalog().byGV[gv]; {
	case known != nil && known.failure != nil:
		return nil, couldNotAsk("its schemas", gv, known.failure)
	case known == nil && c.Catalog().doubts[rootOf(gv.Group)] == nil:
		return nil, &NotServedError{Name: strconv.Quote(gv.String()), Advice: "the cluster lists no such GROUP/VERSION"}
	}
	if failed := cmp.Or(v3Failed, v2Failed); failed != nil {
		return nil, fmt.Errorf("no usable OpenAPI document describes %q: %w", gv, failed)
	}
	return nil, fmt.Errorf("no OpenAPI document describes %q", gv)
}

// ownDocument returns neither a document nor a failure if the server offers none.
func (c *Cluster) ownDocument(ctx context.Context, current *lookups, gv schema.GroupVersion) (*spec, *Attempt) {
	index, failed := current.index.get(ctx, func() (v3Index, *Attempt) { return c.fetchIndex(ctx) })
	if failed != nil && failed.Status != http.StatusNotFound {
		return nil, failed
	}
	r, listed := index[gv]
	if !listed {
		return nil, nil
	}
	held, _ := current.docs.LoadOrStore(gv, &lookup[*spec]{})
	own, _ := held.(*lookup[*spec])
	return own.get(ctx, func() (*spec, *Attempt) { return c.fetchSpec(ctx, r) })
}

// CheckV3 fetches the /openapi/v3 documents of some group-versions side by
// side, and returns their faults. A default load reads only /openapi/v2, so it
// does not see a v3 document that is cut short or hangs.
func (c *Cluster) CheckV3(ctx context.Context, gvs ...schema.GroupVersion) diag.Warnings {
	if c.fetcher == nil {
		return nil
	}
	defer c.flushCache(ctx)
	current, found := c.lookups.Load(), make([]diag.Warnings, len(gvs))
	parallel.Each(len(gvs), func(i int) {
		switch own, failed := c.ownDocument(ctx, current, gvs[i]); {
		case failed != nil && failed.path == v3Path:
			found[i] = diag.Warnings{failed.warning(schema.GroupVersion{}, "so no v3 document was checked")}
		case failed != nil:
			found[i] = diag.Warnings{failed.warning(gvs[i], "its schemas come from /openapi/v2, if that has them")}
		case own != nil:
			found[i] = own.faults((*openapi.Document).Check)
		}
	})
	var warnings diag.Warnings
	for _, some := range found {
		warnings = append(warnings, some...)
	}
	return slices.CompactFunc(warnings, func(a, b diag.Warning) bool { return a.Source == v3Path && b.Source == v3Path })
}

func (c *Cluster) flushCache(ctx context.Context) {
	if err := c.fetcher.cache.Flush(); err != nil {
		c.log(ctx, diag.Warnings{c.cacheWarning(err)})
	}
}
