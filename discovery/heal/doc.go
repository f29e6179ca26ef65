// Package heal lets unmodified clients work on a cluster whose add-ons publish
// OpenAPI documents that are damaged, cut short or hanging.
//
// For a Go program, one line is enough:
//
//	config.Wrap(heal.Transport(heal.Options{}))
//
// Any other program, such as kubectl or Helm, gets the same from [Run].
//
// The transport checks each response to a GET of /openapi/v2, or of a document
// under /openapi/v3, in JSON or protobuf as the client asks:
//
//   - A valid document reaches the client as the server sent it.
//   - A damaged one is repaired once, and the repair is remembered.
//   - If /openapi/v2 is unusable, one is built from the v3 documents.
//   - If a v3 document is unusable, an empty one stands in, which costs only its own types.
//
// A failure that no add-on has caused reaches the client as it is: the server
// refuses the user, asks for a retry later, or cannot be reached. An unavailable
// group is never hidden from discovery, because a garbage collector must know of
// it.
//
// One other request is changed. A server before Kubernetes 1.19 ignores
// sendInitialEvents, so a recent informer waits for ever. The transport refuses
// such a watch, as later servers do, and the informer lists instead.
package heal
