// Package heal lets unmodified clients work on a cluster whose add-ons publish damaged or truncated OpenAPI documents,
// or do not respond to requests for them.
//
// For a Go program, one line is enough:
//
//	config.Wrap(heal.Transport(heal.Options{}))
//
// For any other program, such as kubectl or Helm, use [Run].
//
// The transport checks each response to a GET of /openapi/v2, or of a document
// under /openapi/v3, in JSON or protobuf as the client asks:
//
//   - A valid document reaches the client as the server sent it.
//   - A damaged document is repaired once, and the repair is cached.
//   - If /openapi/v2 is unusable, a replacement is built from the v3 documents.
//   - If a v3 document is unusable, an empty document replaces it, so that only its own types are missing.
//
// If the server refuses the user, asks for a later retry, or cannot be reached, the client gets that failure
// unchanged. Heal never changes discovery, because a garbage collector must know that a group is unavailable.
//
// One other request is changed. A server before Kubernetes 1.19 ignores
// sendInitialEvents, so a recent informer waits for ever. The transport refuses
// such a watch, as later servers do, and the informer lists instead.
package heal
