// Package manifest reads Kubernetes manifests as kubectl does, and checks them against a cluster's schemas.
//
// Reading drops only empty documents and empty lists. [Read], [ReadFS] and [Decode] return one [Document] for each
// object of the input, with its file and line. A document that cannot be read is in the result too, with the reason.
// So one mistake does not hide the next, and a prune cannot mistake a typo for a removal. Lists of every kind are
// expanded, and need no metadata.
//
// [Validate] checks an object's fields and metadata. Its verdict is [Invalid] only
// for what the server would refuse, and [Unchecked] where it has no schema.
// With package manifest/cel, a [Validator] also runs the CEL rules of CRDs and
// validates each CRD itself. It can also judge an object as an update of the stored
// object. Only a dry run on the server checks admission, and most rules of built-in types.
package manifest
