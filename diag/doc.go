// Package diag is how kubefluent says what went wrong without stopping.
//
// A fault that costs only part of a result is a [Warning], not an error. Each
// warning says what was found, where, whose it is, what kubefluent did about
// it, and what a person can do. The doctor's findings are warnings too.
//
// Match on [Warning.Code], which is stable. Messages and remedies are written
// for people and may change.
//
// Two things do stop a call. [StrictError] is for callers who would rather fail
// on some codes. [Limits] bound the time and the memory that an input may cost.
package diag
