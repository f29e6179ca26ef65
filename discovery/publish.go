package discovery

import (
	"context"
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/text"
)

// served is what discovery says is served.
type served struct {
	apis []*api
	// doubts holds, for each root, why its group-versions may not be all that there are.
	doubts   [2]error
	failed   [2]*Attempt
	warnings diag.Warnings
}

// errNotAsked keeps the names of a group-version that nobody has needed yet from reading as absent.
var errNotAsked = errors.New("discovery lists it, but it has not been asked what it serves")

// publish makes a catalog of the latest results, and returns it. It makes no request.
func (c *Cluster) publish(ctx context.Context) *Catalog {
	c.publishing.Lock()
	defer c.publishing.Unlock()
	last, version := c.Catalog(), c.version.latest().value.content
	next := &Catalog{
		served:          c.served(last),
		description:     c.description,
		serverVersion:   version.binary,
		emulatedVersion: version.emulated,
	}
	if next.sameAs(last) {
		return last // what callers built on it, such as the tree, stays good
	}
	c.catalog.Store(next.indexed())
	close(last.replaced)
	c.groupVersions.deleteFunc(func(gv schema.GroupVersion) bool { return next.byGV[gv] == nil })
	c.specs.deleteFunc(func(path string) bool {
		gv := groupVersionOf(strings.TrimPrefix(path, v3Path))
		return !gv.Empty() && next.byGV[gv] == nil
	})
	if !last.isBlank() {
		c.expireDocuments(c.clock.now())
	}
	c.logDifferences(ctx, last, next)
	return next
}

// served puts the results of discovery together, and keeps from the last catalog whatever did not respond.
func (c *Cluster) served(last *Catalog) (s served) {
	for root, path := range rootPaths {
		latest := c.roots[root].latest()
		listing := latest.value.content
		if s.failed[root] = latest.failed; latest.failed != nil {
			s.doubts[root] = latest.failed
			s.warnings = append(s.warnings, latest.failed.rootWarning(path))
		}
		switch {
		case listing == nil: // it has never responded, so the documents stand in
			s.apis = append(s.apis, slices.DeleteFunc(slices.Clone(c.description.inferred), func(a *api) bool {
				return rootOf(a.gv.Group) != root
			})...)
		case latest.failed != nil:
			for _, entry := range listing.apis {
				s.apis = append(s.apis, staleCopy(entry, last, latest.failed))
			}
		default:
			s.doubts[root], s.warnings = listing.failure, append(s.warnings, listing.faults...)
			for _, entry := range listing.apis {
				s.apis = append(s.apis, c.current(entry, last))
			}
		}
	}
	for _, a := range s.apis {
		s.warnings = append(s.warnings, a.faults...)
	}
	return s
}

// current returns what is known of a listed group-version.
func (c *Cluster) current(entry *api, last *Catalog) *api {
	own, asked := c.ownResult(entry)
	switch {
	case !entry.unread && (own.failed == nil || isRefusal(own.failed)): // what refuses is alive
		return entry
	case !asked:
		return staleCopy(entry, last, errNotAsked)
	case own.failed == nil:
		return own.value.content
	}
	code, message := diag.GroupUnavailable, "the API is unavailable, and calls to it fail until it is back"
	if isRefusal(own.failed) {
		code, message = diag.GroupForbidden, "this user may not ask what the API serves"
	}
	a := staleCopy(entry, last, own.failed)
	a.faults = diag.Warnings{
		warningAbout(entry.gv, code, diag.Skipped, pathOf(entry.gv), message+"; "+own.failed.outcome()),
	}
	return a
}

// staleCopy returns what remains of a group-version that did not respond.
func staleCopy(entry *api, last *Catalog, failure error) *api {
	stale := &api{gv: entry.gv, resources: slices.Clone(entry.resources), failure: failure}
	if known := last.byGV[entry.gv]; known != nil && len(stale.resources) == 0 {
		stale.resources = slices.Clone(known.resources)
	}
	for i := range stale.resources {
		stale.resources[i].Stale = true
	}
	return stale
}

// isBlind reports whether neither root responded.
func (s *served) isBlind() bool {
	return s.failed[coreRoot] != nil && s.failed[groupsRoot] != nil
}

// blindError returns an error if neither root responded.
func (s *served) blindError() error {
	if !s.isBlind() {
		return nil
	}
	return &LoadError{Attempts: s.attempts()}
}

// attempts returns every request of discovery that failed.
func (s *served) attempts() []*Attempt {
	attempts := slices.DeleteFunc(slices.Clone(s.failed[:]), func(a *Attempt) bool { return a == nil })
	for _, a := range s.apis {
		if failed := (*Attempt)(nil); errors.As(a.failure, &failed) && !slices.Contains(s.failed[:], failed) {
			attempts = append(attempts, failed)
		}
	}
	return attempts
}

// logDifferences logs the warnings that are new, and the APIs that are back.
func (c *Cluster) logDifferences(ctx context.Context, last, next *Catalog) {
	before := map[warningKey]bool{}
	for _, w := range last.Warnings() {
		before[keyOf(w)] = true
	}
	c.log(ctx, slices.DeleteFunc(next.Warnings(), func(w diag.Warning) bool { return before[keyOf(w)] }))
	for _, a := range next.apis {
		if was := last.byGV[a.gv]; a.failure == nil && was != nil && last.isDown(was) {
			c.options.logger.InfoContext(ctx, "the API is available again", "groupVersion", text.Line(a.gv.String()))
		}
	}
	if last.failed != [2]*Attempt{} && next.failed == [2]*Attempt{} {
		c.options.logger.InfoContext(ctx, "discovery is available again")
	}
}

// isDown reports whether a group-version itself failed when it was asked, as opposed to the API server.
func (s *served) isDown(a *api) bool {
	return s.failed[rootOf(a.gv.Group)] == nil && errors.As(a.failure, new(*Attempt))
}

func (c *Cluster) log(ctx context.Context, warnings diag.Warnings) {
	for _, w := range warnings {
		c.options.logger.WarnContext(ctx, "fault in the cluster's API", "warning", w)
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
