// Package discovery finds out what a cluster serves, even if some of its APIs are broken.
//
// Discovery says what is served, and OpenAPI says what it looks like. [Load] reads both concurrently, and returns a
// [Cluster] that holds their union as a [Catalog]. If /openapi/v2 is unusable, Load falls back to /openapi/v3, then to
// /swagger.json, and then to discovery alone, with a warning for each step. It fails only if no source is usable,
// if its context ends, or if [Strict] refuses a warning.
//
// A Catalog never changes, so reading it takes no lock. The slices in a [Resource] belong to the catalog, so do not
// change them. The Cluster replaces its catalog when you call [Cluster.Refresh], when a name is not found, and
// periodically during [Cluster.Run]. [Cluster.Changes] reports the APIs that are added, are removed, fail and recover.
//
// If a name cannot be resolved, the error is a [NotServedError], an [UnavailableError], a [ForbiddenError] or an
// [AmbiguousError]. Only NotServedError means that the cluster does not have the resource, and only that error
// satisfies meta.IsNoMatchError.
//
// [Record] saves a cluster's discovery and OpenAPI documents as a snapshot, and [OpenSnapshot] reads a snapshot in
// place of the cluster. [Cluster.RESTMapper] and [MapperProvider] give code for client-go and controller-runtime a
// RESTMapper that uses this package.
//
// A load sends four requests to a server with aggregated discovery, or three with [OnDemand]. An older server needs
// one more request for each group-version.
package discovery
