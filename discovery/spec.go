package discovery

import (
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/pathtemplate"
	"github.com/kubefluent/kubefluent/internal/snapshot"
	"github.com/kubefluent/kubefluent/internal/transport"
	"github.com/kubefluent/kubefluent/openapi"
)

const (
	v2Path      = "/openapi/v2"
	v3Path      = "/openapi/v3"
	swaggerPath = "/swagger.json"
)

// spec is a document, and the group-versions that it has operations for.
type spec struct {
	doc    *openapi.Document
	covers map[schema.GroupVersion]bool
}

func newSpec(doc *openapi.Document) *spec {
	s := &spec{doc: doc, covers: map[schema.GroupVersion]bool{}}
	for _, operation := range doc.Operations() {
		s.covers[groupVersionOf(operation.Path)] = true
	}
	return s
}

func groupVersionOf(path string) schema.GroupVersion {
	group, version, _ := pathtemplate.GroupVersion(path)
	if version == "" {
		return schema.GroupVersion{}
	}
	return schema.GroupVersion{Group: group, Version: version}
}

// wholeDocument asks for a document that covers the whole cluster.
func (c *Cluster) wholeDocument(path string) request {
	return request{path: path, timeouts: c.options.clusterTimeouts}
}

// cutError is a document that is valid as far as it goes. From a cluster, the next source is better.
type cutError struct{ error }

// readSpec returns either a document or a failure.
func (c *Cluster) readSpec(ctx context.Context, since time.Time, r request) (*spec, *Attempt) {
	return contentOf(c.specs.at(r.path).
		get(ctx, &c.clock, since, func(ctx context.Context, last parsed[*spec]) (parsed[*spec], *Attempt) {
			return fetch(ctx, c.fetcher, r, last, func(response snapshot.Response) (*spec, error) {
				doc, err := openapi.Parse(
					response.Body,
					openapi.WithSource(r.path),
					openapi.WithLimits(c.options.limits),
				)
				if err != nil {
					return nil, err
				}
				if doc.Info().Partial {
					breaks := doc.Warnings().Only(diag.TruncatedDocument, diag.InvalidSyntax)
					return nil, cutError{errors.New(breaks[len(breaks)-1].Message)}
				}
				return newSpec(doc), nil
			})
		}))
}

func contentOf[T any](r result[parsed[T]]) (none T, _ *Attempt) {
	if r.failed != nil {
		return none, r.failed
	}
	return r.value.content, nil
}

// v3Index says how to ask for each group-version's document.
type v3Index map[schema.GroupVersion]request

func (index v3Index) groupVersions() []schema.GroupVersion {
	return slices.SortedFunc(maps.Keys(index), byPath)
}

func (c *Cluster) readIndex(ctx context.Context, since time.Time) (v3Index, *Attempt) {
	return contentOf(
		c.index.get(ctx, &c.clock, since, func(ctx context.Context, last parsed[v3Index]) (parsed[v3Index], *Attempt) {
			r := request{path: v3Path, timeouts: c.options.groupTimeouts}
			return fetch(ctx, c.fetcher, r, last, func(response snapshot.Response) (v3Index, error) {
				return parseIndex(response.Body, r.timeouts)
			})
		}),
	)
}

// parseIndex takes only the hash from each URL. The path follows from the key,
// so a gateway's prefix is applied exactly once and no entry can lead elsewhere.
func parseIndex(body []byte, timeouts transport.Timeouts) (v3Index, error) {
	root, err := parseObject(body, "an index of documents", "paths")
	if err != nil {
		return nil, err
	}
	index := v3Index{}
	for entry := range root.Get("paths").All {
		group, version, rest := pathtemplate.GroupVersion(string(entry.Name))
		if version == "" || rest != "" || strings.Trim(version, ".") == "" ||
			group != "" && strings.Trim(group, ".") == "" {
			continue
		}
		gv := schema.GroupVersion{Group: group, Version: version}
		r := request{path: v3Path + pathOf(gv), timeouts: timeouts}
		if location, err := url.Parse(entry.Get("serverRelativeURL").Text()); err == nil {
			r.hash = location.Query().Get("hash")
		}
		index[gv] = r
	}
	return index, nil
}
