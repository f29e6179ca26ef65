// Package fluent is a Kubernetes client that starts, and works, on a cluster with broken add-ons.
//
// [New] loads what the cluster serves. Whatever is malformed is repaired or
// skipped, and named in [Client.Warnings]. There are then two ways in.
//
// A [Resource] is for objects. Name it as you would to kubectl, and it is
// found at whichever version this cluster serves; [As] gives it a Go type:
//
//	pods := fluent.As[corev1.Pod](c.Resource("pods").Namespace("default"))
//	for pod, err := range pods.List(ctx) { … }
//
// A [Node] is for everything else: any path that the cluster describes, with
// any method.
//
//	err := c.Apis("apps", "v1").Path("namespaces", ns, "deployments", name, "scale").Get(ctx, &scale)
//
// Package generate writes methods that lead to both, so that the compiler checks the names and the types.
//
// Both are immutable values that cost nothing to make. They are resolved at
// each verb, against the current catalog, so one that was made before its CRD
// existed works afterwards.
//
// An API can come and go, too. [Resource.Usable] asks whether it works now, and
// [Resource.While] runs a function for as long as it does. For controller-runtime, see package optional.
//
// # Errors
//
// What the server refuses stays an error of k8s.io/apimachinery/pkg/api/errors.
// A name that does not resolve is one of package discovery's four errors. A call that
// fails through a conversion webhook is a [*ConversionError], through an admission
// webhook an [*AdmissionError], and through a dead aggregated API a
// [*discovery.UnavailableError]; all still unwrap to the server's status.
//
// # Requests
//
// A call that is not a stream ends at the rest.Config's timeout, or else at the
// context's deadline, or else after 70 seconds. A read is repeated after a
// dropped connection or a Retry-After. A write is repeated only after 429,
// which means that nothing was done. There is no client-side throttling unless
// the rest.Config sets QPS or a RateLimiter.
package fluent
