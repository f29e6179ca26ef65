package discovery

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/internal/parallel"
	"github.com/kubefluent/kubefluent/internal/pathtemplate"
	"github.com/kubefluent/kubefluent/internal/skew"
	"github.com/kubefluent/kubefluent/internal/snapshot"
)

// The roots are the two halves of discovery.
const (
	coreRoot = iota
	groupsRoot
)

var rootPaths = [2]string{coreRoot: "/api", groupsRoot: "/apis"}

func rootOf(group string) int {
	if group == "" {
		return coreRoot
	}
	return groupsRoot
}

func pathOf(gv schema.GroupVersion) string {
	return pathtemplate.Root(url.PathEscape(gv.Group), url.PathEscape(gv.Version))
}

// The methods below each make sure that one of the cluster's results covers a time. [Cluster.publish] turns the results into a catalog.

func (c *Cluster) readRoots(ctx context.Context, since time.Time) {
	parallel.Each(len(rootPaths), func(root int) { c.readRoot(ctx, since, root) })
}

func (c *Cluster) readRoot(ctx context.Context, since time.Time, root int) {
	c.roots[root].get(ctx, &c.clock, since,
		func(ctx context.Context, last parsed[*listing]) (parsed[*listing], *Attempt) {
			parse := func(response snapshot.Response) (*listing, error) {
				return parseListing(response, last.content, c.clock.now())
			}
			r := request{path: rootPaths[root], accept: acceptAggregated, timeouts: c.options.clusterTimeouts}
			next, failed := fetch(ctx, c.fetcher, r, last, parse)
			if failed != nil &&
				(failed.Status == http.StatusNotAcceptable || snapshot.IsAggregated(failed.ContentType)) {
				r.accept = acceptJSON
				return fetch(ctx, c.fetcher, r, last, parse)
			}
			return next, failed
		})
}

// listed returns the entries of the roots that responded when they were last asked.
func (c *Cluster) listed() (entries []*api) {
	for root := range c.roots {
		if latest := c.roots[root].latest(); latest.failed == nil && latest.value.content != nil {
			entries = append(entries, latest.value.content.apis...)
		}
	}
	return entries
}

// readGroupVersion asks a listed group-version at its own URL. A failure is also kept for the next catalog, so a caller may ignore it.
func (c *Cluster) readGroupVersion(ctx context.Context, since time.Time, entry *api) *Attempt {
	if entry.listedAt.After(since) {
		since = entry.listedAt
	}
	return c.groupVersions.at(entry.gv).
		get(ctx, &c.clock, since, func(ctx context.Context, last parsed[*api]) (parsed[*api], *Attempt) {
			r := request{path: pathOf(entry.gv), timeouts: c.options.groupTimeouts}
			return fetch(ctx, c.fetcher, r, last, func(response snapshot.Response) (*api, error) {
				return parseResourceList(entry.gv, response)
			})
		}).
		failed
}

// ownResult returns what a group-version said at its own URL, unless its entry has changed since.
func (c *Cluster) ownResult(entry *api) (own result[parsed[*api]], asked bool) {
	own = c.groupVersions.at(entry.gv).latest()
	if !own.covers(entry.listedAt) {
		return result[parsed[*api]]{}, false
	}
	return own, true
}

// needsOwnURL reports whether the listing does not settle what a group-version serves.
func (c *Cluster) needsOwnURL(entry *api) bool {
	own, _ := c.ownResult(entry)
	return entry.unread || own.failed != nil
}

// readVersion asks for the server's release. Only advice depends on it, so a failure is no fault.
// versions is what /version says. Emulated is "" unless the server behaves as an earlier release than it is.
type versions struct {
	binary, emulated string
}

func (c *Cluster) readVersion(ctx context.Context, since time.Time) {
	c.version.get(ctx, &c.clock, since, func(ctx context.Context, last parsed[versions]) (parsed[versions], *Attempt) {
		r := request{path: "/version", timeouts: c.options.groupTimeouts}
		return fetch(ctx, c.fetcher, r, last, func(response snapshot.Response) (versions, error) {
			root, err := parseObject(response.Body, "a version", "gitVersion")
			said := versions{binary: root.Get("gitVersion").Text()}
			emulated := "v" + root.Get("emulationMajor").Text() + "." + root.Get("emulationMinor").Text()
			if minor := skew.Minor(emulated); minor != 0 && minor != skew.Minor(said.binary) {
				said.emulated = emulated
			}
			return said, err
		})
	})
}
