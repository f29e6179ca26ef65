// Package repair knows what a valid OpenAPI document looks like, and how to repair
// an invalid one.
//
// The knowledge is a grammar: a table of shapes (grammar*.go), each with the
// rules that a table cannot express (rules_*.go). A [Walker] applies it to one
// piece of a document, repairs the piece in place and reports what it did. The
// pieces are the frame, each path and each named schema. Every use of a document
// is that same walk, so the warnings, the model and the export cannot disagree.
//
// A repaired schema is in the dialect of OpenAPI 3.0, and accepts every value that
// the original schema accepts.
package repair
