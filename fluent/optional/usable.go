package optional

import (
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// Usable returns nil if a controller could watch the kind of an object, and otherwise an [*UnusableError].
// Use it in place of a boolean that is worked out once, at the start:
//
//	if optional.Usable(ctx, mgr, &gatewayv1.HTTPRoute{}) == nil {
//		builder = builder.Owns(&gatewayv1.HTTPRoute{})
//	}
//
// The first question about a kind asks the server, also before the manager has started. Later ones are
// answered from memory, which the manager keeps current. So a reconciler or a webhook can ask each time.
//
// The manager that [Add] gives to a set-up function remembers the answers. When one
// changes, the controller stops, and the set-up function is called again. No other manager does that.
//
// The answer is nil while any of the cache's namespaces works. It stays nil for the [Grace] period
// of a failure, and while the API server is away. It proves no right to write.
// Only meta.IsNoMatchError means that the kind is not installed, so no other error may lead to a clean-up.
func Usable(ctx context.Context, m manager.Manager, object client.Object) error {
	c, err := cacheOf(m)
	if err != nil {
		return err
	}
	k, err := c.Kind(object)
	if err != nil {
		return err
	}
	err = k.Ask(ctx)
	facts := factsOf(k)
	// A question that its context cut short is remembered too, so that the real answer causes a new run.
	if asker, ok := m.GetCache().(*runCache); ok {
		asker.run.noteAnswer(k.GVK, facts.Answer())
	}
	switch {
	case facts.Usable:
		return nil
	case err != nil:
		return fmt.Errorf("asking whether %s is usable: %w", k, err)
	}
	return facts.Err
}
