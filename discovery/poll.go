package discovery

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubefluent/kubefluent/internal/parallel"
	"github.com/kubefluent/kubefluent/internal/skew"
	"github.com/kubefluent/kubefluent/internal/transport"
)

const (
	pollInterval = 5 * time.Second
	// downInterval is how often a poll asks a group-version that is down, if discovery would not show its recovery.
	downInterval = 30 * time.Second
)

// poller runs while a cluster has followers.
type poller struct {
	mutex     sync.Mutex
	followers map[*follower]int
	stop      func()
}

// follow keeps the poller running until leave is called.
func (c *Cluster) follow(ctx context.Context, f *follower) (leave func()) {
	p := &c.poller
	if c.fetcher == nil {
		return func() {}
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if len(p.followers) == 0 {
		ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		var tasks sync.WaitGroup
		tasks.Go(func() {
			for since := c.clock.now().Add(-pollInterval); ctx.Err() == nil; since = c.clock.now() {
				c.poll(ctx, since, &tasks)
				_ = transport.Sleep(ctx, wait.Jitter(pollInterval*9/10, 0.2))
			}
		})
		p.followers, p.stop = map[*follower]int{}, func() { cancel(); tasks.Wait() }
	}
	p.followers[f]++
	return func() {
		stop := func() {}
		p.mutex.Lock()
		if p.followers[f]--; p.followers[f] == 0 {
			delete(p.followers, f)
		}
		if len(p.followers) == 0 {
			stop = p.stop
		}
		p.mutex.Unlock()
		stop()
	}
}

func (p *poller) isFollowed(group string) bool {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for f := range p.followers {
		if f.follows(group) {
			return true
		}
	}
	return false
}

// poll asks /apis. The core group and the release change only when the server restarts, and an upgrade shows there too.
func (c *Cluster) poll(ctx context.Context, since time.Time, tasks *sync.WaitGroup) {
	before := c.Catalog()
	c.readRoot(ctx, since, groupsRoot)
	if now := c.publish(ctx); now.failed[groupsRoot] == nil && (now != before || now.failed[coreRoot] != nil) {
		c.readRoot(ctx, since, coreRoot)
		c.readVersion(ctx, since)
		c.publish(ctx)
	}
	upgraded := c.Catalog().EffectiveVersion() != before.EffectiveVersion()

	var due, inTurn []*api
	for _, entry := range c.listed() {
		own, asked := c.ownResult(entry)
		switch legacy := entry.unread && !entry.markedStale; {
		case !c.needsOwnURL(entry):
		case !asked, legacy && upgraded:
			due = append(due, entry)
		case legacy && !skew.IsBuiltIn(entry.gv.Group) && c.poller.isFollowed(entry.gv.Group):
			inTurn = append(inTurn, entry)
		case entry.markedStale == (own.failed == nil) && time.Since(own.ended) > downInterval: // discovery and the API disagree
			due = append(due, entry)
		}
	}
	due = append(due, c.longestUnread(inTurn, since)...)
	tasks.Go(func() { // so that one that hangs does not delay the next poll
		parallel.Each(len(due), func(i int) {
			_ = c.readGroupVersion(ctx, since, due[i])
			c.publish(ctx)
		})
		c.log(ctx, c.flushCache())
	})
}
