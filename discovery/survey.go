package discovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/parallel"
	"github.com/kubefluent/kubefluent/internal/pathtemplate"
	"github.com/kubefluent/kubefluent/internal/skew"
	"github.com/kubefluent/kubefluent/internal/snapshot"
)

const (
	// A name without a group could be new in any. On a server without
	// aggregated discovery, each miss rereads this many, in turn.
	rereadPerMiss = 20
	// missSilence is how long a miss waits for a group that was already down and that it did not name.
	missSilence = time.Second
)

// roots are the two halves of discovery: the core group, and the rest.
var roots = [2]string{"/api", "/apis"}

func rootOf(group string) int {
	return min(len(group), 1)
}

// survey is what discovery says is served.
type survey struct {
	apis []*api
	// doubts holds, for each root, why its group-versions may not be all that there are.
	doubts   [2]error
	failed   [2]*Attempt
	warnings diag.Warnings
}

// scope is how much a refresh asks for.
type scope struct {
	everything bool
	// Otherwise it is discovery alone, for the sake of these groups, or of any.
	groups   []string
	anyGroup bool
}

func (s *scope) add(other scope) {
	s.everything, s.anyGroup = s.everything || other.everything, s.anyGroup || other.anyGroup
	for _, group := range other.groups {
		if !slices.Contains(s.groups, group) {
			s.groups = append(s.groups, group)
		}
	}
}

// survey asks discovery, and keeps from the last catalog whatever does not answer.
func (c *Cluster) survey(ctx context.Context, last *Catalog, want scope) survey {
	var s survey
	var listings [2]*listing
	parallel.Each(len(roots), func(i int) { listings[i], s.failed[i] = c.list(ctx, roots[i]) })
	for i, l := range listings {
		if l != nil {
			s.apis, s.doubts[i], s.warnings = append(s.apis, l.apis...), l.failure, append(s.warnings, l.faults...)
			continue
		}
		s.doubts[i] = s.failed[i]
		s.warnings = append(s.warnings, warningAbout(schema.GroupVersion{}, diag.DiscoveryFailed, diag.FellBack, roots[i], s.failed[i].outcome()))
		for _, a := range last.apis {
			if rootOf(a.gv.Group) == i {
				s.apis = append(s.apis, staleCopy(a.gv, a, s.failed[i]))
			}
		}
	}
	c.readGroups(ctx, s.apis, last, want)
	for _, a := range s.apis {
		s.warnings = append(s.warnings, a.faults...)
	}
	return s
}

func (c *Cluster) list(ctx context.Context, root string) (*listing, *Attempt) {
	r := request{path: root, accept: acceptAggregated, silence: c.options.ClusterTimeout}
	l, failed := c.listings.fetch(ctx, c.fetcher, r, parseListing)
	if failed != nil && (failed.Status == http.StatusNotAcceptable || snapshot.IsAggregated(failed.ContentType)) {
		r.accept = acceptJSON
		l, failed = c.listings.fetch(ctx, c.fetcher, r, parseListing)
	}
	return l, failed
}

// readGroups replaces each group-version that a listing only named, or marked stale.
func (c *Cluster) readGroups(ctx context.Context, apis []*api, last *Catalog, want scope) {
	var due, spare []int
	for i, a := range apis {
		switch known := last.byGV[a.gv]; {
		case !a.unread:
		case want.everything || known == nil || slices.Contains(want.groups, a.gv.Group) || want.anyGroup && known.failure != nil:
			due = append(due, i)
		default:
			if apis[i] = known; want.anyGroup && !skew.IsBuiltIn(a.gv.Group) {
				spare = append(spare, i)
			}
		}
	}
	for range min(len(spare), rereadPerMiss) {
		c.rereadCursor++
		due = append(due, spare[c.rereadCursor%len(spare)])
	}
	parallel.Each(len(due), func(n int) {
		listed := apis[due[n]]
		known, silence := last.byGV[listed.gv], c.options.GroupTimeout
		if known != nil && known.failure != nil && !want.everything && !slices.Contains(want.groups, listed.gv.Group) {
			silence = min(silence, missSilence)
		}
		if len(listed.resources) > 0 {
			known = listed
		}
		apis[due[n]] = c.readGroup(ctx, listed.gv, known, silence)
	})
}

func (c *Cluster) readGroup(ctx context.Context, gv schema.GroupVersion, known *api, silence time.Duration) *api {
	r := request{path: pathOf(gv), accept: acceptJSON, silence: silence}
	a, failed := c.groups.fetch(ctx, c.fetcher, r, func(response answer) (*api, error) { return parseResourceList(gv, response) })
	if failed == nil {
		return a
	}
	code, message := diag.GroupUnavailable, "the API is unavailable, and calls to it fail until it is back"
	if isRefusal(failed) {
		code, message = diag.GroupForbidden, "this user may not ask what the API serves"
	}
	a = staleCopy(gv, known, failed)
	a.faults = diag.Warnings{warningAbout(gv, code, diag.Skipped, r.path, fmt.Sprintf("%s; %s", message, failed.outcome()))}
	return a
}

func pathOf(gv schema.GroupVersion) string {
	return pathtemplate.Root(url.PathEscape(gv.Group), url.PathEscape(gv.Version))
}

// isBlind reports whether neither root answered.
func (s *survey) isBlind() bool {
	return s.failed[0] != nil && s.failed[1] != nil
}

// attempts returns every request of the survey that failed.
func (s *survey) attempts() []*Attempt {
	attempts := slices.DeleteFunc(slices.Clone(s.failed[:]), func(a *Attempt) bool { return a == nil })
	for _, a := range s.apis {
		if failed := (*Attempt)(nil); errors.As(a.failure, &failed) && !slices.Contains(s.failed[:], failed) {
			attempts = append(attempts, failed)
		}
	}
	return attempts
}

// serverVersion returns the server's release, or what was known before. It only words advice, so a failure is no fault.
func (c *Cluster) serverVersion(ctx context.Context, known string) string {
	r := request{path: "/version", accept: acceptJSON, silence: c.options.GroupTimeout}
	version, _ := c.version.fetch(ctx, c.fetcher, r, func(response answer) (string, error) {
		root, err := parseObject(response.body.Join(), "a version", "gitVersion")
		return root.Get("gitVersion").Text(), err
	})
	return cmp.Or(version, known)
}
