// Package manifest reads Kubernetes manifests as kubectl does, and checks them against a cluster's schemas.
//
// Reading never drops a document. [Read], [ReadFS] and [Decode] return one
// [Document] for each, with its file and line, and one that cannot be read is
// there too, with the reason. So one mistake does not hide the next, and a
// prune cannot mistake a typo for a removal. Lists of every kind are expanded,
// and need no metadata.
//
// [Validate] has three verdicts. It never refuses what the server would
// accept, and where it has no schema it says [Unchecked], never [Valid]. It
// checks shape and metadata. A [Validator] can also run the CEL rules of CRDs,
// with package manifest/cel, and judge an object as an update of the stored one.
// Admission, and most rules of built-in types, are the server's to check, in a dry run.
package manifest
