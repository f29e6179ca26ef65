// Package optional runs controller-runtime controllers while their APIs work.
//
// In an ordinary manager, one kind that is missing, forbidden or cannot be
// listed stops the whole process, and a CRD that is installed later is never
// used. Make the manager with [NewManager], and hand such a controller's
// SetupWithManager to [Add]:
//
//	mgr, err := optional.NewManager(config, ctrl.Options{Scheme: scheme})
//	err = optional.Add(mgr, "certificates", reconciler.SetupWithManager, &certv1.Certificate{})
//
// The controller then follows its API, and the rest of the manager never notices.
//
//	The API                                          Its controller
//	is absent, forbidden, down, or cannot be listed  waits, and says why once
//	becomes usable                                   starts, if this replica leads
//	has a CRD that is being deleted                  goes on, so that finalizers come off
//	is gone                                          stops, with its informers
//	gives way to another version; see [AddFirst]     starts again on that one
//	fails                                            goes on for a [Grace] period, and then stops
//	is on an API server that is away                 goes on
//
// [Owns] and [Watches] give a controller that always runs a watch of that sort.
// [Statuses], [Ready] and Prometheus gauges show what each controller is doing.
//
// # The cache
//
// The manager's cache keeps each kind apart, so none can hold up another. All
// of cache.Options apply, and ByObject and IndexField may name a kind that is
// not installed. A Transform should change its object in place, and be safe to repeat.
// The reconciler can use any client of the manager, as before.
//
// A read of a kind that is not usable returns an [*UnusableError] at once. A custom
// resource that does not fit its Go type costs only itself: it is logged, causes no
// event, and a Get of it returns a [*fluent.DecodeError]. A List has its last version that did fit, if any.
//
// It needs no right to read CRDs, and asks the server about once in 5 seconds, however many controllers there are.
package optional
