package discovery

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/kubefluent/kubefluent/internal/transport"
)

const (
	turnsPerSecond   = 4
	repeatsPerSecond = 1
	burst            = 3
	maxRemembered    = 1000
)

// pacer keeps lookups that miss from flooding the server. Its zero value is ready.
//
// A lookup is never turned away: it waits for the next turn, and shares that
// with all who wait. Only a question that is repeated again and again, as by a
// reconciler that checks for an optional API, gets the result of its last turn.
type pacer struct {
	mutex     sync.Mutex
	turns     *rate.Limiter
	next      time.Time
	questions map[string]*question
}

type question struct {
	repeats     *rate.Limiter
	since, turn time.Time
}

// await waits for a turn, and returns the time that a result must cover. An empty question is never a repeat.
func (p *pacer) await(ctx context.Context, now time.Time, asked string) (since time.Time, _ error) {
	q := p.admit(now, asked)
	return q.since, transport.Sleep(ctx, time.Until(q.turn))
}

func (p *pacer) admit(now time.Time, asked string) question {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.turns == nil {
		p.turns = rate.NewLimiter(turnsPerSecond, burst)
	}
	if p.questions == nil || len(p.questions) > maxRemembered {
		p.questions = map[string]*question{}
	}
	q := p.questions[asked]
	if q == nil || asked == "" {
		q = &question{repeats: rate.NewLimiter(repeatsPerSecond, burst)}
		p.questions[asked] = q
	}
	if q.repeats.AllowN(now, 1) {
		if !p.next.After(now) {
			p.next = now.Add(p.turns.ReserveN(now, 1).DelayFrom(now))
		}
		q.since, q.turn = now, p.next
	}
	return *q
}
