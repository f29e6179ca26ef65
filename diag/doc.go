// Package diag holds the warnings with which kubefluent reports a fault and continues.
//
// A fault that affects only part of a result is a [Warning], not an error. A warning says what was found, where it was
// found, which add-on owns it, what kubefluent did about it, and what a person can do. The doctor's findings are
// warnings too.
//
// Match on [Warning.Code], which is stable. Messages and remedies are written for people and may change.
//
// A call fails with a [StrictError] if the caller chose to treat some warnings as errors. It fails with a [LimitError]
// if an input exceeds the [Limits], which bound the time and the memory that one input may use.
package diag
