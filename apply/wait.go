package apply

import (
	"context"
	"fmt"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubefluent/kubefluent/internal/transport"
)

// poll calls try until it is done, and returns the reason that it last gave if time runs out.
// Waiting polls, so that it needs no right beyond those of the apply.
func poll(ctx context.Context, limit time.Duration, try func(context.Context) (done bool, _ error)) error {
	ctx, cancel := transport.WithDeadline(ctx, limit)
	defer cancel()
	var reason error
	pauses := wait.Backoff{Duration: 50 * time.Millisecond, Factor: 1.3, Cap: time.Second, Steps: math.MaxInt}
	err := pauses.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		done, latest := try(ctx)
		if done || reason == nil || ctx.Err() == nil { // a request that was cut off says nothing of the object
			reason = latest
		}
		return done, nil
	})
	switch {
	case err == nil:
		return reason
	case reason == nil:
		return context.Cause(ctx)
	}
	return fmt.Errorf("%w: %w", context.Cause(ctx), reason)
}
