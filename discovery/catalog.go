package discovery

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/openapi"
)

// Source is where a catalog's description came from.
type Source string

// The sources, in the order in which they are tried.
const (
	SourceV2        Source = "openapi-v2"
	SourceV3        Source = "openapi-v3"
	SourceSwagger   Source = "swagger-json"
	SourceDiscovery Source = "discovery"
	SourceFile      Source = "file" // see [FromDocument]
)

// Catalog is what a cluster served at one moment. It never changes, and its methods make no request.
type Catalog struct {
	served
	description
	serverVersion   string
	emulatedVersion string
	// outdated holds the group-versions that changed or went since the documents were read.
	outdated map[schema.GroupVersion]bool
	// replaced is closed when the cluster has a newer catalog.
	replaced chan struct{}

	byGV        map[schema.GroupVersion]*api
	groups      map[string]bool
	byName      map[string][]*Resource // by plural, singular and kind, in lower case and in the server's order
	byShortName map[string][]*Resource

	operationsOnce sync.Once
	operations     []*openapi.Operation
}

func (c *Catalog) indexed() *Catalog {
	c.byGV, c.groups = make(map[schema.GroupVersion]*api, len(c.apis)), map[string]bool{}
	c.byName, c.byShortName = make(map[string][]*Resource, 4*len(c.apis)), map[string][]*Resource{}
	add := func(index map[string][]*Resource, r *Resource, names ...string) {
		for _, name := range names {
			name = strings.ToLower(name)
			if known := index[name]; name != "" && (known == nil || known[len(known)-1] != r) {
				index[name] = append(known, r)
			}
		}
	}
	holders := map[string]*Resource{} // by kind
	for _, a := range c.apis {
		c.byGV[a.gv], c.groups[a.gv.Group] = a, true
		clear(holders)
		for i := range a.resources {
			r := &a.resources[i]
			if holders[r.Kind] == nil {
				holders[r.Kind] = r
			} else if r.Kind != "" {
				holders[r.Kind] = a.holderOf(r.Kind)
			}
		}
		for i := range a.resources {
			r := &a.resources[i]
			add(c.byName, r, r.Name)
			add(c.byShortName, r, r.ShortNames...)
			switch holder := holders[r.Kind]; {
			case r == holder || r.Kind == "":
				add(c.byName, r, r.Singular, r.Kind)
			case r.Singular != holder.Singular && !strings.EqualFold(r.Singular, r.Kind):
				add(c.byName, r, r.Singular)
			}
		}
	}
	c.outdated, c.replaced = map[schema.GroupVersion]bool{}, make(chan struct{})
	for _, was := range c.describes {
		now := c.byGV[was.gv]
		if now == nil ||
			!slices.EqualFunc(was.resources, now.resources, func(x, y Resource) bool { return x.Name == y.Name }) {
			c.outdated[was.gv] = true
		}
	}
	return c
}

// isBlank reports whether this is what a cluster holds before its first load.
func (c *Catalog) isBlank() bool {
	return c.source == ""
}

func (c *Catalog) sameAs(other *Catalog) bool {
	sameFault := func(a, b diag.Warning) bool { return keyOf(a) == keyOf(b) && a.Message == b.Message }
	sameAPI := func(a, b *api) bool { // one that stays down is made anew each time
		return a == b || a.gv == b.gv && a.failure != nil && b.failure != nil && a.isSameEntry(b)
	}
	return c.source == other.source && c.serverVersion == other.serverVersion &&
		c.emulatedVersion == other.emulatedVersion &&
		slices.Equal(c.specs, other.specs) &&
		slices.EqualFunc(c.apis, other.apis, sameAPI) &&
		slices.EqualFunc(c.describes, other.describes, sameAPI) &&
		slices.EqualFunc(c.ownWarnings(), other.ownWarnings(), sameFault)
}

// ownWarnings returns those that are not about the inside of a document.
func (c *Catalog) ownWarnings() diag.Warnings {
	return slices.Concat(c.served.warnings, c.cacheFaults, c.description.warnings)
}

// Source returns where the description came from.
func (c *Catalog) Source() Source {
	return c.source
}

// ServerVersion returns the server's release, such as "v1.34.3", or "" if it is unknown.
func (c *Catalog) ServerVersion() string {
	return c.serverVersion
}

// EffectiveVersion returns the release that the server emulates, such as "v1.33" under --emulated-version. For a
// server that emulates no release, it returns [Catalog.ServerVersion].
func (c *Catalog) EffectiveVersion() string {
	return cmp.Or(c.emulatedVersion, c.serverVersion)
}

// GroupVersions returns the group-versions that the server lists, including the unavailable ones, in the server's
// order of preference.
func (c *Catalog) GroupVersions() []schema.GroupVersion {
	gvs := make([]schema.GroupVersion, len(c.apis))
	for i, a := range c.apis {
		gvs[i] = a.gv
	}
	return gvs
}

// Resources returns every resource at every version, in the server's order of preference.
func (c *Catalog) Resources() []Resource {
	var resources []Resource
	for _, a := range c.apis {
		resources = append(resources, a.resources...)
	}
	return resources
}

// Category returns the resources in a category, such as "all", each at its preferred version.
func (c *Catalog) Category(name string) []Resource {
	seen := map[schema.GroupResource]bool{}
	return slices.DeleteFunc(c.Resources(), func(r Resource) bool {
		key := r.GroupVersionResource().GroupResource()
		if seen[key] || !slices.Contains(r.Categories, strings.ToLower(name)) {
			return true
		}
		seen[key] = true
		return false
	})
}

// Warnings returns the faults that were found while loading. Schemas are decoded on first use, so only [Catalog.Check]
// returns the faults in schemas.
func (c *Catalog) Warnings() diag.Warnings {
	return c.collect((*openapi.Document).Warnings)
}

// Check returns [Catalog.Warnings], and the faults of every schema in the documents that were loaded.
func (c *Catalog) Check() diag.Warnings {
	return c.collect((*openapi.Document).Check)
}

func (c *Catalog) collect(faultsOf func(*openapi.Document) diag.Warnings) diag.Warnings {
	warnings := c.ownWarnings()
	for _, s := range c.specs {
		warnings = append(warnings, s.faults(faultsOf)...)
	}
	if len(c.outdated) == 0 {
		return warnings
	}
	gone := map[string]bool{}
	for gv := range c.outdated {
		gone[gv.Version+"."+gv.Group] = c.byGV[gv] == nil
	}
	return slices.DeleteFunc(warnings, func(w diag.Warning) bool { return gone[w.APIService] })
}

// faults blames a v3 document's group-version for whatever in it has no other owner.
func (s *spec) faults(faultsOf func(*openapi.Document) diag.Warnings) diag.Warnings {
	warnings := faultsOf(s.doc)
	if path, ok := strings.CutPrefix(s.doc.Info().Source, v3Path); ok {
		gv := groupVersionOf(path)
		for i := range warnings {
			if warnings[i].APIService == "" && !gv.Empty() {
				warnings[i].APIService = gv.Version + "." + gv.Group
			}
		}
	}
	return warnings
}

// Documents returns the documents that were loaded at the start: one, or several from /openapi/v3, or none.
func (c *Catalog) Documents() []*openapi.Document {
	docs := make([]*openapi.Document, len(c.specs))
	for i, s := range c.specs {
		docs[i] = s.doc
	}
	return docs
}
