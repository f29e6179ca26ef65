// Package repair knows what a sound OpenAPI document looks like, and what to do
// with one that is not.
//
// The knowledge is a grammar: a table of shapes (grammar.go), each with the
// rules that a table cannot express (rules_*.go). One walker (walker.go)
// applies it to a piece of a document, mends the piece in place and reports
// what it did. Every use of a document is that same walk, so the warnings, the
// model and the repaired output cannot disagree:
//
//   - [Read] walks everything but the named schemas, and keeps the endpoints.
//   - [Source.Check] walks the named schemas, and keeps the warnings.
//   - [Source.Schema] and [Source.Operation] walk one piece, and return it.
//   - [Source.Export] walks everything, also adapts what is sound but that
//     strict loaders refuse, and writes the result.
package repair
