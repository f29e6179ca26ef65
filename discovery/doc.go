// Package discovery finds out what a cluster serves, however much of it is broken.
//
// Discovery says what is served, and OpenAPI says what it looks like. [Load]
// asks for both concurrently and returns their union as a [Catalog]. If
// /openapi/v2 is unusable it steps down to /openapi/v3, then /swagger.json,
// then discovery alone, with a warning for each step. It fails only if nothing
// at all is usable.
//
// A Catalog never changes, so reading it takes no lock. A [Cluster] holds the
// current one and replaces it: when told to, when a name is missed, or from
// time to time. [Cluster.Changes] tells which APIs come, go, fail and recover.
//
// A name that does not resolve has one of four errors: [NotServedError],
// [UnavailableError], [ForbiddenError] or [AmbiguousError]. Only the first
// means that it is not there, and only the first satisfies meta.IsNoMatchError.
//
// [Record] saves a cluster's description as a snapshot, and [OpenSnapshot]
// makes one stand in for the cluster. [Cluster.RESTMapper] and [MapperProvider]
// bring all this to code written for client-go and controller-runtime.
//
// A load costs four requests on a server with aggregated discovery, or three
// with [OnDemand]; an older server adds one for each group-version.
package discovery
