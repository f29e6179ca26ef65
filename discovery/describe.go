package discovery

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/parallel"
)

// description is what OpenAPI says that the API looks like.
type description struct {
	source Source
	specs  []*spec
	// describes is what was served when the documents were read.
	describes []*api
	// inferred is what the documents say is served, if discovery did not respond.
	inferred              []*api
	warnings, cacheFaults diag.Warnings
	attempts              []*Attempt
}

// describe reads the documents. If none is usable it keeps the last ones, which are better than nothing.
func (c *Cluster) describe(ctx context.Context, since time.Time, now *served, last description) description {
	v2, v2Failed := c.readSpec(ctx, since, c.wholeDocument(v2Path))
	if serverIsAway := now.isBlind() && v2Failed != nil; serverIsAway && last.source != "" {
		return last
	}
	d := c.firstUsableSource(ctx, since, now, v2, v2Failed)
	if len(d.specs) == 0 && len(last.specs) > 0 {
		last.warnings, last.attempts = d.warnings, d.attempts
		return last
	}
	if d.describes = now.apis; now.failed != [2]*Attempt{} {
		d.inferred = apisIn(d.specs)
	}
	return d
}

// firstUsableSource steps down through the sources, from the outcome of /openapi/v2, and then fills the gaps.
func (c *Cluster) firstUsableSource(
	ctx context.Context,
	since time.Time,
	now *served,
	v2 *spec,
	v2Failed *Attempt,
) description {
	d := description{source: SourceV2, specs: []*spec{v2}}
	if v2Failed == nil {
		c.fillGaps(ctx, since, &d, now)
		return d
	}
	d = description{source: SourceV3}
	d.stepDown(v2Failed, v3Path)
	index, failed := c.readIndex(ctx, since)
	if failed == nil {
		isDown := func(gv schema.GroupVersion) bool { // and so has its warning already
			return slices.ContainsFunc(now.apis, func(a *api) bool { return a.gv == gv && a.failure != nil })
		}
		c.addV3(ctx, since, &d, index, slices.DeleteFunc(index.groupVersions(), isDown))
		if len(d.specs) > 0 {
			d.reportGaps(now)
			return d
		}
		failed = &Attempt{
			URL:     c.fetcher.conn.Address(v3Path),
			Fetched: true,
			Err:     errors.New("it leads to no usable document"),
			path:    v3Path,
		}
	}
	d.stepDown(failed, swaggerPath)
	swagger, failed := c.readSpec(ctx, since, c.wholeDocument(swaggerPath))
	if failed != nil {
		d.source = SourceDiscovery
		d.stepDown(failed, "discovery alone, with no schemas")
		return d
	}
	d.source, d.specs = SourceSwagger, []*spec{swagger}
	d.reportGaps(now)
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
func (d *description) gaps(now *served) (gvs []schema.GroupVersion) {
	covered := map[schema.GroupVersion]bool{}
	for _, s := range d.specs {
		maps.Copy(covered, s.covers)
	}
	for _, a := range now.apis {
		if a.failure == nil && len(a.resources) > 0 && !covered[a.gv] {
			gvs = append(gvs, a.gv)
		}
	}
	return gvs
}

func (c *Cluster) fillGaps(ctx context.Context, since time.Time, d *description, now *served) {
	gaps := d.gaps(now)
	if len(gaps) == 0 {
		return
	}
	if index, failed := c.readIndex(ctx, since); failed == nil {
		c.addV3(ctx, since, d, index, gaps)
	}
	left := d.gaps(now)
	for _, gv := range gaps {
		if !slices.Contains(left, gv) {
			d.warnings = append(d.warnings, warningAbout(
				gv,
				diag.SpecMissing,
				diag.FellBack,
				v2Path,
				"/openapi/v2 omits this API; it is taken from /openapi/v3",
			))
		}
	}
	d.reportGaps(now)
}

func (d *description) reportGaps(now *served) {
	reported := map[string]bool{}
	for _, w := range d.warnings {
		reported[w.Subject] = true
	}
	for _, gv := range d.gaps(now) {
		if !reported[gv.String()] {
			d.warnings = append(d.warnings, warningAbout(gv, diag.SpecMissing, diag.FellBack, pathOf(gv),
				"no OpenAPI document describes this API; its resources work from discovery, but have no schema"))
		}
	}
}

// addV3 adds the documents that the index has for some group-versions.
func (c *Cluster) addV3(
	ctx context.Context,
	since time.Time,
	d *description,
	index v3Index,
	gvs []schema.GroupVersion,
) {
	gvs = slices.DeleteFunc(slices.Clone(gvs), func(gv schema.GroupVersion) bool { return index[gv].path == "" })
	specs, failures := make([]*spec, len(gvs)), make([]*Attempt, len(gvs))
	parallel.Each(len(gvs), func(i int) { specs[i], failures[i] = c.readSpec(ctx, since, index[gvs[i]]) })
	for i, gv := range gvs {
		if failures[i] == nil {
			d.specs = append(d.specs, specs[i])
			continue
		}
		d.attempts = append(d.attempts, failures[i])
		d.warnings = append(d.warnings, failures[i].warning(gv, "the API's resources work from discovery"))
	}
}
