// Package openapi reads OpenAPI documents that other loaders refuse.
//
// [Parse] takes Swagger 2.0 or OpenAPI 3.0 to 3.2, as JSON or YAML, and gives
// one model for all of them. Three ideas shape it.
//
// Damage stays small. If a parameter is broken, only that parameter is lost, and
// if a path is broken, only that path. A fault is repaired if its meaning is
// certain, and the faulty part is skipped otherwise. In both cases a warning names
// the place and the API that owns it. Parse fails only if the input is not an
// OpenAPI document at all, or exceeds a limit.
//
// An operation is identified by its method and its path. Its operationId is only a
// label: a missing ID is derived from the method and the path, and a repeated ID
// does no harm.
//
// Schemas are lazy. They are most of a document and a program needs few, so
// they stay as text until [Document.Schema] asks for one. That is why
// [Document.Warnings] covers the endpoints only, and [Document.Check] is the
// way to hear about every schema.
//
// A reference never reaches a file or the network, and this package imports
// nothing from Kubernetes. [Document.Repair] writes the document out for
// stricter readers; the subpackages hand it to them as their own types.
package openapi
