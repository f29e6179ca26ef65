package track

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubefluent/kubefluent/internal/transport"
)

const (
	firstPause = 250 * time.Millisecond
	// longestPause lets what was waiting run within half a minute of a repair.
	longestPause = 12 * time.Second
)

// Retry is a pause that doubles. Its zero value is ready.
type Retry struct {
	pause time.Duration
}

func (r *Retry) next() time.Duration {
	r.pause = min(max(2*r.pause, firstPause), longestPause)
	return wait.Jitter(r.pause, 0.2)
}

// Pause waits after something failed. If that had worked for long, the pauses start short again.
func (r *Retry) Pause(ctx context.Context, workedFor time.Duration) {
	if workedFor > 2*longestPause {
		r.pause = 0
	}
	_ = transport.Sleep(ctx, r.next()) // the caller looks at its context
}
