// Package optional keeps a controller-runtime manager running while the APIs that it uses come, go and fail.
//
// In an ordinary manager, one kind that is missing, forbidden or cannot be listed stops
// the whole process, and a CRD that is installed later is never used. Make the manager
// with [NewManager], and hand your SetupWithManager to [Add], with the kinds that it cannot do without:
//
//	mgr, err := optional.NewManager(config, ctrl.Options{Scheme: scheme})
//	err = optional.Add(mgr, "grafanas", reconciler.SetupWithManager, &v1.Grafana{})
//
// For a kind that it can do without, ask [Usable], in SetupWithManager, in Reconcile or in a webhook:
//
//	if optional.Usable(ctx, mgr, &gatewayv1.HTTPRoute{}) == nil {
//		builder = builder.Owns(&gatewayv1.HTTPRoute{})
//	}
//
// When that answer changes, the controller stops and SetupWithManager is called again. Each such call, with all that
// it starts, is a run. The controller follows the kinds that it needs, and the rest of the manager is not affected.
//
//	The kind                                         Its controller
//	is absent, forbidden, down, or cannot be listed  waits, and says why once
//	becomes usable                                   starts, if this replica leads
//	fails in some namespaces                         goes on in the others, and is degraded
//	fails in all namespaces                          goes on for a [Grace] period, and then stops
//	has a CRD that is being deleted                  goes on, so that it can remove its finalizers
//	is gone                                          stops, with its informers
//	gives way to another version; see [AddFirst]     starts again on that version
//	is on an API server that is away                 goes on, and is degraded
//
// [Owns] and [Watches] add a watch that may be missing to a controller that is not under Add.
// [Statuses], [KindStatuses], [Ready] and Prometheus gauges show what is going on.
//
// # The cache
//
// The manager's cache is controller-runtime's, and all of cache.Options apply. But a failure
// stays in one kind and one namespace, and ByObject and IndexField may name a kind that is not installed.
//
// A read never waits for an informer that fails: it returns an [*UnusableError]. While an informer has no
// watch, a Get still returns an object that it has. A Get that misses, and any List, asks the API server.
// So a cache that is known to be stale never says "not found", and never returns a short list.
//
// A custom resource that does not fit its Go type costs only itself. It is logged, it causes no event, and a Get
// of it returns a [*fluent.DecodeError]. A List has its last version that did fit, if any; see [Complete].
//
// The manager needs no right to read CRDs. It asks discovery about once in 5 seconds, however many controllers there are.
package optional
