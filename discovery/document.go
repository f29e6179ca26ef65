package discovery

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/parallel"
	"github.com/kubefluent/kubefluent/openapi"
)

// failureLife is how long a failed lookup is remembered, so that a hanging document costs many callers one wait.
const failureLife = 5 * time.Second

// expireDocuments makes the documents that were fetched before a time be revalidated when they are next needed.
func (c *Cluster) expireDocuments(before time.Time) {
	for {
		old := c.documentsSince.Load()
		if old != nil && old.After(before) || c.documentsSince.CompareAndSwap(old, &before) {
			return
		}
	}
}

// sinceFor returns the time that a document's result must cover.
func sinceFor[T any](c *Cluster, s *shared[T]) time.Time {
	since := *c.documentsSince.Load()
	if latest := s.latest(); latest.failed != nil && time.Since(latest.ended) > failureLife {
		return latest.ended
	}
	return since
}

// Document returns the most complete OpenAPI document for a group-version. It prefers the group-version's own document
// under /openapi/v3, because /openapi/v2 omits much of a CRD's schema. The document is fetched at most once between
// two refreshes.
//
// Pass the zero group-version for the paths that belong to no group, such as /version.
func (c *Cluster) Document(ctx context.Context, gv schema.GroupVersion) (*openapi.Document, error) {
	if c.fetcher == nil {
		return c.options.document, nil
	}
	defer func() { c.log(ctx, c.flushCache()) }()
	own, v3Failed := c.ownDocument(ctx, gv)
	if own != nil {
		return own.doc, nil
	}
	path := v2Path
	if c.Catalog().source == SourceSwagger {
		path = swaggerPath
	}
	whole, v2Failed := c.readSpec(ctx, sinceFor(c, c.specs.at(path)), c.wholeDocument(path))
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
func (c *Cluster) ownDocument(ctx context.Context, gv schema.GroupVersion) (*spec, *Attempt) {
	index, failed := c.readIndex(ctx, sinceFor(c, &c.index))
	if failed != nil && failed.Status != http.StatusNotFound {
		return nil, failed
	}
	r, listed := index[gv]
	if !listed {
		return nil, nil
	}
	return c.readSpec(ctx, sinceFor(c, c.specs.at(r.path)), r)
}

// CheckV3 fetches the /openapi/v3 documents of some group-versions
// concurrently, and returns their faults. A default load reads only /openapi/v2, so it
// does not see a v3 document that is cut short or hangs.
func (c *Cluster) CheckV3(ctx context.Context, gvs ...schema.GroupVersion) diag.Warnings {
	if c.fetcher == nil {
		return nil
	}
	defer func() { c.log(ctx, c.flushCache()) }()
	found := make([]diag.Warnings, len(gvs))
	parallel.Each(len(gvs), func(i int) {
		switch own, failed := c.ownDocument(ctx, gvs[i]); {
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
	return slices.CompactFunc(warnings, func(a, b diag.Warning) bool {
		return a.Source == v3Path && b.Source == v3Path
	})
}
