// Package openapi reads OpenAPI documents that other loaders refuse.
//
// [Parse] takes Swagger 2.0 or OpenAPI 3.0 to 3.2, as JSON or YAML, and gives
// one model for all of them. Three ideas shape it.
//
// A fault affects only a small part. If a parameter is broken, only that parameter is lost. If a path is broken, only
// that path is lost. A fault is repaired if its meaning is certain, and the faulty part is skipped otherwise. In both
// cases a warning names the place and the API that owns it. Parse fails only if the input is not an OpenAPI document
// at all, or exceeds a limit.
//
// An operation is identified by its method and its path. Its operationId is only a
// label: a missing ID is derived from the method and the path, and a repeated ID
// does no harm.
//
// Schemas are decoded on first use. They are most of a document, and a program needs few of them, so they stay as text
// until [Document.Schema] asks for one. That is why [Document.Warnings] covers only the endpoints. [Document.Check]
// also returns the faults in the schemas.
//
// A reference is never followed to a file or to the network, and this package imports nothing from Kubernetes.
// [Document.Repair] writes the document for stricter libraries, and the subpackages return it as the Go types of those
// libraries.
package openapi
