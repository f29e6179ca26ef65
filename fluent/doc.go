// Package fluent is a Kubernetes client that starts, and works, on a cluster with broken add-ons.
//
// [New] loads what the cluster serves. A malformed part is repaired or skipped, and is reported in [Client.Warnings].
// You can then call the API in two ways.
//
// A [Resource] reads and writes objects. Name it as you would in kubectl, and the client finds the version that this
// cluster serves. [As] gives it a Go type:
//
//	pods := fluent.As[corev1.Pod](c.Resource("pods").Namespace("default"))
//	for pod, err := range pods.List(ctx) { … }
//
// A [Node] calls any URL path that the cluster describes, with any of the path's methods:
//
//	err := c.Apis("apps", "v1").Path("namespaces", ns, "deployments", name, "scale").Get(ctx, &scale)
//
// Package generate writes methods that return a Resource or a Node, so that the compiler checks the names and the
// types.
//
// A Resource and a Node are immutable values, and making one sends no request. Each call looks the name up in the
// current catalog. So a Resource that you made before its CRD was installed works afterwards.
//
// An API can be installed, removed or broken while your program runs. [Resource.Usable] checks whether it works now,
// and [Resource.While] runs a function for as long as it works. For controller-runtime, see package optional.
//
// # Errors
//
// If the server refuses a request, the error works with k8s.io/apimachinery/pkg/api/errors. If a name cannot be
// resolved, the error is one of the four that package discovery describes. Three more errors name a broken backend,
// and they unwrap to the server's status:
//
//   - [*ConversionError] for a conversion webhook;
//   - [*AdmissionError] for an admission webhook;
//   - [*discovery.UnavailableError] for an aggregated API.
//
// # Requests
//
// A call that is not a stream is limited by the timeout of the rest.Config. Without that timeout it is limited by the
// context's deadline, and without a deadline by 70 seconds. A read is retried after a dropped connection, a 429, or a
// server error with Retry-After. A write is retried only after a 429 with Retry-After, which means that the server did
// nothing. There is no client-side throttling unless the rest.Config sets QPS or a RateLimiter.
package fluent
