// Package openapi reads OpenAPI documents that other loaders refuse.
//
// [Parse] takes Swagger 2.0 or OpenAPI 3.0 to 3.2, as JSON or YAML, and gives
// one model for all of them. Three ideas shape it.
//
// Damage stays small. A broken parameter costs that parameter, and a broken
// path costs that path. What is certain is repaired, the rest is skipped, and
// either way there is a warning that names the place and its owner. Parse
// fails only if the input is not an OpenAPI document at all.
//
// An operation is a method and a path. Its operationId is a label: a missing
// one is derived, and a repeated one is harmless.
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
