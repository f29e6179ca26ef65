package discovery

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/internal/parallel"
	"github.com/kubefluent/kubefluent/internal/skew"
)

const (
	// A name without a group could be new in any. On a server without
	// aggregated discovery, each miss rereads this many group-versions, in turn.
	rereadAtOnce = 20
	// downPatience is how long a miss waits for a group that was already down and that it did not name.
	downPatience = time.Second
)

// Resolve is like [Catalog.Resolve]. If the name is not found, it calls [Cluster.Rediscover] and tries again.
//
// Repeated misses of one name are cached for one second.
func (c *Cluster) Resolve(ctx context.Context, names ...string) (Resource, error) {
	if found, err := c.Catalog().Resolve(names...); !isMiss(err) {
		return found, err
	}
	typed := slices.Clone(names) // so that a lookup that hits allocates nothing
	return retry(ctx, c, func(catalog *Catalog) (Resource, error) { return catalog.Resolve(typed...) },
		mapSlice(typed, c.Catalog().parseName))
}

// ResolveKind is like [Catalog.ResolveKind], and tries again as [Cluster.Resolve] does.
func (c *Cluster) ResolveKind(ctx context.Context, kinds ...schema.GroupVersionKind) (Resource, error) {
	if found, err := c.Catalog().ResolveKind(kinds...); !isMiss(err) {
		return found, err
	}
	wanted := slices.Clone(kinds)
	return retry(ctx, c, func(catalog *Catalog) (Resource, error) { return catalog.ResolveKind(wanted...) },
		mapSlice(wanted, kindQuery))
}

func isMiss(err error) bool {
	return err != nil && !errors.As(err, new(*AmbiguousError))
}

// retry rediscovers for the sake of a lookup that missed, and looks again.
func retry[T any](ctx context.Context, c *Cluster, find func(*Catalog) (T, error), queries []query) (none T, _ error) {
	found := func(catalog *Catalog) bool {
		_, err := find(catalog)
		return !isMiss(err)
	}
	if err := c.rediscover(ctx, fmt.Sprint(queries), queries, found); err != nil {
		return none, err
	}
	return find(c.Catalog())
}

// Rediscover reads discovery again, but no OpenAPI document. It updates the given groups, or any group if none is
// given. Call it when a response shows that the catalog is out of date.
//
// The catalog is updated from requests that began after the call did. After a burst of three, discovery is read at
// most four times a second, and the callers that are waiting share the next read.
func (c *Cluster) Rediscover(ctx context.Context, groups ...string) error {
	queries := mapSlice(groups, func(group string) query { return query{group: group, hasGroup: true} })
	if len(groups) == 0 {
		queries = []query{{}}
	}
	if err := c.rediscover(ctx, "", queries, func(*Catalog) bool { return false }); err != nil {
		return err
	}
	return c.Catalog().blindError()
}

// rediscover reads the roots, and then the groups that the queries concern, until
// found is satisfied. Its only error is the context's: any other is in the catalog.
func (c *Cluster) rediscover(ctx context.Context, question string, queries []query, found func(*Catalog) bool) error {
	if c.fetcher == nil || len(queries) == 0 {
		return nil
	}
	since, err := c.misses.await(ctx, c.clock.now(), question)
	if err != nil {
		return err
	}
	defer func() { c.log(ctx, c.flushCache()) }()
	c.expireDocuments(since) // a schema can change while discovery does not
	if c.readRoots(ctx, since); found(c.publish(ctx)) {
		return nil
	}
	isNamed := func(group string) bool {
		return slices.ContainsFunc(queries, func(q query) bool { return q.hasGroup && q.admitsGroup(group) })
	}
	groups := c.dueGroups(since, isNamed, slices.ContainsFunc(queries, func(q query) bool { return !q.hasGroup }))
	reading, stop := context.WithCancel(ctx)
	defer stop()
	parallel.Each(len(groups), func(i int) {
		parallel.Each(len(groups[i]), func(v int) {
			entry, ctx := groups[i][v], reading
			if own, _ := c.ownResult(entry); own.failed != nil && !isNamed(entry.gv.Group) {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, downPatience)
				defer cancel()
			}
			_ = c.readGroupVersion(ctx, since, entry)
		})
		if found(c.publish(ctx)) { // only after all of a group's versions, so that the preferred one wins
			stop()
		}
	})
	return context.Cause(ctx)
}

// dueGroups returns the group-versions to ask at their own URLs, by group.
func (c *Cluster) dueGroups(since time.Time, isNamed func(group string) bool, anyGroup bool) [][]*api {
	var due, spare []*api
	for _, entry := range c.listed() {
		switch own, asked := c.ownResult(entry); {
		case !c.needsOwnURL(entry):
		case isNamed(entry.gv.Group), anyGroup && (!asked || own.failed != nil):
			due = append(due, entry)
		case anyGroup && !skew.IsBuiltIn(entry.gv.Group):
			spare = append(spare, entry)
		}
	}
	byGroup := map[string][]*api{}
	for _, entry := range append(due, c.longestUnread(spare, since)...) {
		byGroup[entry.gv.Group] = append(byGroup[entry.gv.Group], entry)
	}
	return slices.Collect(maps.Values(byGroup))
}

// longestUnread returns those whose turn it is. Any that were read after since count against the number.
func (c *Cluster) longestUnread(entries []*api, since time.Time) []*api {
	began, count := map[*api]time.Time{}, min(len(entries), rereadAtOnce)
	for _, entry := range entries {
		own, _ := c.ownResult(entry)
		if began[entry] = own.began; own.covers(since) {
			count--
		}
	}
	slices.SortStableFunc(entries, func(a, b *api) int { return began[a].Compare(began[b]) })
	return entries[:max(count, 0)]
}

// confirm makes sure that what the catalog says of one group-version is at most
// maxAge old. It asks an add-on itself, because discovery can go on listing one
// for a minute after it has died. With a maxAge of zero it waits its turn, as a miss does.
//
// If the group-version could not be asked, its resources are marked [Resource.Stale],
// and the error is an [*UnavailableError] or a [*ForbiddenError]. Its absence is no error.
func (c *Cluster) confirm(ctx context.Context, gv schema.GroupVersion, maxAge time.Duration) (err error) {
	if c.fetcher == nil {
		return nil
	}
	since, root := c.clock.now().Add(-maxAge), rootOf(gv.Group)
	if maxAge <= 0 {
		if since, err = c.misses.await(ctx, c.clock.now(), pathOf(gv)); err != nil {
			return err
		}
	}
	c.readRoot(ctx, since, root)
	for _, entry := range c.listed() {
		if entry.gv != gv || !c.needsOwnURL(entry) && (skew.IsBuiltIn(gv.Group) || entry.listedAt.After(since)) {
			continue
		}
		asked := c.clock.now()
		if failed := c.readGroupVersion(ctx, since, entry); failed != nil && failed.Status == http.StatusNotFound {
			c.readRoot(ctx, asked, root) // it may have been removed just now
		}
	}
	switch catalog := c.publish(ctx); {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case catalog.failed[root] != nil:
		return couldNotAsk(gv.String(), schema.GroupVersion{}, catalog.failed[root])
	case catalog.byGV[gv] != nil && catalog.isDown(catalog.byGV[gv]):
		return couldNotAsk(gv.String(), gv, catalog.byGV[gv].failure)
	}
	return nil
}

func mapSlice[From, To any](from []From, convert func(From) To) (to []To) {
	for _, item := range from {
		to = append(to, convert(item))
	}
	return to
}
