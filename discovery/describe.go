package discovery

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/mend"
	"github.com/kubefluent/kubefluent/internal/parallel"
	"github.com/kubefluent/kubefluent/internal/pathtemplate"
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

// description is what OpenAPI says that the API looks like.
type description struct {
	source   Source
	specs    []*spec
	warnings diag.Warnings
	attempts []*Attempt
}

// describe steps down through the sources, from the outcome of /openapi/v2, and then fills the gaps.
func (c *Cluster) describe(ctx context.Context, served *survey, v2 *spec, v2Failed *Attempt) description {
	d := description{source: SourceV2, specs: []*spec{v2}}
	if v2Failed == nil {
		c.fillGaps(ctx, &d, served)
		return d
	}
	d = description{source: SourceV3}
	d.stepDown(v2Failed, v3Path)
	index, failed := c.fetchIndex(ctx)
	if failed == nil {
		var gvs []schema.GroupVersion
		for _, gv := range index.groupVersions() {
			if i := slices.IndexFunc(served.apis, func(a *api) bool { return a.gv == gv }); i < 0 || served.apis[i].failure == nil {
				gvs = append(gvs, gv) // one that is down has its warning already
			}
		}
		c.addV3(ctx, &d, index, gvs)
		if len(d.specs) > 0 {
			d.reportGaps(served)
			return d
		}
		failed = &Attempt{URL: c.fetcher.conn.Address(v3Path), Fetched: true, Err: errors.New("it leads to no usable document"), path: v3Path}
	}
	d.stepDown(failed, swaggerPath)
	swagger, failed := c.fetchSpec(ctx, request{path: swaggerPath, silence: c.options.ClusterTimeout})
	if failed != nil {
		d.source = SourceDiscovery
		d.stepDown(failed, "discovery alone, with no schemas")
		return d
	}
	d.source, d.specs = SourceSwagger, []*spec{swagger}
	d.reportGaps(served)
	return d
}

func (d *description) stepDown(failed *Attempt, next string) {
	d.attempts = append(d.attempts, failed)
	d.warnings = append(d.warnings, failed.warning(schema.GroupVersion{}, "going on with "+next))
}

func (a *Attempt) warning(gv schema.GroupVersion, consequence string) diag.Warning {
	code := diag.FetchFailed
	switch {
	case errors.As(a.Err, new(*diag.LimitError)):
		code = diag.LimitExceeded
	case a.Fetched:
		code = diag.ParseFailed
	}
	w := warningAbout(gv, code, diag.FellBack, a.path, fmt.Sprintf("%s: %s; %s", a.path, a.outcome(), consequence))
	if !gv.Empty() && code != diag.LimitExceeded {
		w.Remedy = diag.InvalidSchema.Remedy()
	}
	return w
}

// gaps returns the group-versions that have resources, and that no document describes.
func (d *description) gaps(served *survey) (gvs []schema.GroupVersion) {
	covered := map[schema.GroupVersion]bool{}
	for _, s := range d.specs {
		maps.Copy(covered, s.covers)
	}
	for _, a := range served.apis {
		if a.failure == nil && len(a.resources) > 0 && !covered[a.gv] {
			gvs = append(gvs, a.gv)
		}
	}
	return gvs
}

func (c *Cluster) fillGaps(ctx context.Context, d *description, served *survey) {
	gaps := d.gaps(served)
	if len(gaps) == 0 {
		return
	}
	if index, failed := c.fetchIndex(ctx); failed == nil {
		c.addV3(ctx, d, index, gaps)
	}
	left := d.gaps(served)
	for _, gv := range gaps {
		if !slices.Contains(left, gv) {
			d.warnings = append(d.warnings, warningAbout(gv, diag.SpecMissing, diag.FellBack, v2Path, "/openapi/v2 omits this API; it is taken from /openapi/v3"))
		}
	}
	d.reportGaps(served)
}

func (d *description) reportGaps(served *survey) {
	reported := map[string]bool{}
	for _, w := range d.warnings {
		reported[w.Subject] = true
	}
	for _, gv := range d.gaps(served) {
		if !reported[gv.String()] {
			d.warnings = append(d.warnings, warningAbout(gv, diag.SpecMissing, diag.FellBack, pathOf(gv),
				"no OpenAPI document describes this API; its resources work from discovery, but have no schema"))
		}
	}
}

// addV3 adds the documents that the index has for some group-versions.
func (c *Cluster) addV3(ctx context.Context, d *description, index v3Index, gvs []schema.GroupVersion) {
	gvs = slices.DeleteFunc(slices.Clone(gvs), func(gv schema.GroupVersion) bool { return index[gv].path == "" })
	specs, failures := make([]*spec, len(gvs)), make([]*Attempt, len(gvs))
	parallel.Each(len(gvs), func(i int) { specs[i], failures[i] = c.fetchSpec(ctx, index[gvs[i]]) })
	for i, gv := range gvs {
		if failures[i] == nil {
			d.specs = append(d.specs, specs[i])
			continue
		}
		d.attempts = append(d.attempts, failures[i])
		d.warnings = append(d.warnings, failures[i].warning(gv, "the API's resources work from discovery"))
	}
}

// cutError is a document that is sound as far as it goes. From a cluster, the next source is better.
type cutError string

func (e cutError) Error() string { return string(e) }

func isCut(err error) bool { return errors.As(err, new(cutError)) }

func (c *Cluster) fetchSpec(ctx context.Context, r request) (*spec, *Attempt) {
	input := mend.Input{Name: r.path, Limits: c.options.Limits}
	r.accept = acceptJSON
	if !strings.HasPrefix(r.path, v3Path) { // many v3 documents arrive at once, and each scan would hold a buffer
		r.follow = input.ScanAhead
	}
	return c.specs.fetch(ctx, c.fetcher, r, func(response answer) (*spec, error) {
		input.Text = response.body
		doc, err := openapi.Parse(nil, func(whole *mend.Input) { *whole = input }) // bytes alone would lose the pieces and the scan
		if err != nil {
			return nil, err
		}
		if doc.Info().Partial {
			breaks := doc.Warnings().Only(diag.TruncatedDocument, diag.InvalidSyntax)
			reason, _, _ := strings.Cut(breaks[len(breaks)-1].Message, "; what")
			return nil, cutError(reason)
		}
		return newSpec(doc), nil
	})
}

// v3Index says how to ask for each group-version's document.
type v3Index map[schema.GroupVersion]request

func (index v3Index) groupVersions() []schema.GroupVersion {
	return slices.SortedFunc(maps.Keys(index), func(a, b schema.GroupVersion) int { return strings.Compare(pathOf(a), pathOf(b)) })
}

func (c *Cluster) fetchIndex(ctx context.Context) (v3Index, *Attempt) {
	r := request{path: v3Path, accept: acceptJSON, silence: c.options.GroupTimeout}
	return c.index.fetch(ctx, c.fetcher, r, func(response answer) (v3Index, error) {
		return parseIndex(response.body.Join(), c.options.GroupTimeout)
	})
}

// parseIndex takes only the hash from each URL. The path follows from the key,
// so a gateway's prefix is applied exactly once and no entry can lead elsewhere.
func parseIndex(body []byte, silence time.Duration) (v3Index, error) {
	root, err := parseObject(body, "an index of documents", "paths")
	if err != nil {
		return nil, err
	}
	index := v3Index{}
	for entry := range root.Get("paths").All {
		group, version, rest := pathtemplate.GroupVersion(string(entry.Name))
		if version == "" || rest != "" || strings.Trim(version, ".") == "" || group != "" && strings.Trim(group, ".") == "" {
			continue
		}
		gv := schema.GroupVersion{Group: group, Version: version}
		r := request{path: v3Path + pathOf(gv), silence: silence}
		if location, err := url.Parse(entry.Get("serverRelativeURL").Text()); err == nil {
			r.hash = location.Query().Get("hash")
		}
		index[gv] = r
	}
	return index, nil
}
