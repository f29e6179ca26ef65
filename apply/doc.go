// Package apply applies manifests with server-side apply, and prunes what has left them.
//
// An object that fails does not stop the others. A kind that the cluster does not serve fails
// with its file, its line and the versions that are served, and the rest is
// applied. Namespaces and CRDs go first and are waited for, so a custom resource can
// stand before its CRD.
//
// # Beside kubectl
//
// A manifest gives the same object as with kubectl apply. Apply is stricter in a few cases, which docs/apply.md lists.
// If the server cannot apply a manifest, such as one with a list that repeats a key, the object is merged on the
// client. The same rules hold there: another manager's field needs Force, and a field that leaves the manifest is removed.
//
// An object that is certainly unchanged is only read, and with a [Cache] not even that,
// so a reconcile loop may call [Apply] each time. [Options] can ask for a diff, for an owner, and to wait until
// the objects are ready. Annotations such as [KeepAnnotation] adjust what is done with one object.
//
// # Pruning
//
// Pruning follows the ApplySet convention. Each object gets a label that names
// its set, and a mark that no copy of it has. A ConfigMap, the set's parent,
// records which kinds and namespaces the set has members in. Kinds are recorded without a version and
// there is no built-in list of them, so an upgrade of the cluster cannot break a run.
//
// In doubt, a prune keeps an object. Nothing is pruned unless every document was read and applied. If a kind cannot
// be listed, its members are kept, and the kind stays recorded. The parent's record grows before anything is applied,
// and shrinks only after the deletions. So a run that is killed loses no member, unless the set is being deleted at
// the same time. Before a deletion, a prune looks for what Kubernetes would delete with the object. If it finds an
// object that is kept or is still in the input, it does not delete. docs/apply.md says which links it cannot see.
// [ListSets], [ShowSet] and [DeleteSet] are for the rest of a set's life.
//
// # Where things are
//
// This package only reads, sends and reports. Its internal packages decide, with no client, and hold each special case as a row of a table.
//
//	prepare   a document to the desired object: options, and what is left to controllers
//	plan      each request for one object: fallbacks, remedies for a refusal, recreating
//	owners    managedFields, and takeovers
//	applyset  the parent, markers to keep, reasons not to prune, what goes with what
//	ready     readiness
//	kinds     the order of kinds
//	redact    Secrets in diffs and errors
//	fields    paths, merges and schemas
package apply
