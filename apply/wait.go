package apply

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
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

func whyNotGone(ctx context.Context, in objects, name string, uid types.UID) error {
	current, err := fluent.As[metav1.PartialObjectMetadata](in).Get(ctx, name, quiet())
	switch {
	case apierrors.IsNotFound(err), errors.As(err, new(*discovery.NotServedError)), err == nil && current.UID != uid:
		return nil
	case err != nil:
		return err
	}
	return errors.New(whyTerminating(current))
}
