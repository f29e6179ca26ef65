// Package convert rewrites a valid document between Swagger 2.0 and OpenAPI 3.0.
//
// One rule keeps a conversion from losing anything in silence: each object is rewritten member by member, and a
// member that the code does not know becomes an extension and is reported as a [Loss]. So a forgotten field shows as
// a warning, not as a gap.
//
// The input is never changed, but the output shares nodes with it.
package convert
