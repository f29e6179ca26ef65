package apply

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubefluent/kubefluent/apply/internal/applyset"
	"github.com/kubefluent/kubefluent/apply/internal/kinds"
	"github.com/kubefluent/kubefluent/apply/internal/plan"
	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/transport"
)

// A client remembers the versions of the objects that its runs have applied. If the caller's cache has the same version,
// the object is unchanged. In any other case the server is asked, so no write or delete depends on the cache.

// Cache returns an object, or only its metadata, from the caller's informers. Any error just means that the server is asked.
//
// It must read the informers that trigger the caller's reconciler. A cache that lags behind them
// would hide the change that has triggered the reconcile.
type Cache func(ctx context.Context, kind schema.GroupVersionKind, key types.NamespacedName) (metav1.Object, error)

// noteKey is the key of a note, whose type is T.
type noteKey[T any] struct {
	id      kinds.ID
	manager string
}

func recall[T any](r *run, id kinds.ID) (note T, found bool) {
	remembered, found := transport.SharedBy(r.client.Cluster()).Memory.Get(noteKey[T]{id, r.FieldManager})
	note, _ = remembered.(T)
	return note, found
}

func remember[T any](r *run, id kinds.ID, note T) {
	if !r.DryRun {
		transport.SharedBy(r.client.Cluster()).Memory.Add(noteKey[T]{id, r.FieldManager}, note)
	}
}

func forget[T any](r *run, id kinds.ID) {
	if !r.DryRun {
		transport.SharedBy(r.client.Cluster()).Memory.Remove(noteKey[T]{id, r.FieldManager})
	}
}

type digest [sha256.Size]byte

// digestOf hashes values that can be encoded as JSON.
func digestOf(parts ...any) digest {
	data, _ := json.Marshal(parts) //nolint:errchkjson // plain data
	return sha256.Sum256(data)
}

// version names one state of one object.
type version struct {
	uid             types.UID
	resourceVersion string
}

func versionOf(object metav1.Object) version {
	return version{object.GetUID(), object.GetResourceVersion()}
}

// cached returns an object from the caller's cache, or nil. A dry run asks the server.
func (r *run) cached(ctx context.Context, kind schema.GroupVersionKind, id kinds.ID) metav1.Object {
	if r.Cache == nil || r.DryRun {
		return nil
	}
	object, err := r.Cache(ctx, kind, types.NamespacedName{Namespace: id.Namespace, Name: id.Name})
	if err != nil {
		return nil
	}
	return object
}

func (r *run) isCachedAt(ctx context.Context, kind schema.GroupVersionKind, id kinds.ID, want version) bool {
	object := r.cached(ctx, kind, id)
	return object != nil && want.resourceVersion != "" && versionOf(object) == want
}

// objectNote is the state in which the last successful run has left an object.
type objectNote struct {
	// intent is the digest of the manifest and of the options that it was applied with.
	intent      digest
	version     version
	fingerprint plan.Fingerprint
	isReady     bool
	warnings    diag.Warnings
}

// intentOf returns the digest of a manifest that is not prepared yet, and of the options that affect it.
func (r *run) intentOf(manifest *unstructured.Unstructured) digest {
	return digestOf(manifest.Object, r.Namespace, r.set.ID, r.Owner, r.Force, r.TakeOver)
}

// isCurrent reports whether the cache proves that an item needs no request.
func (r *run) isCurrent(ctx context.Context, it *item, id kinds.ID) bool {
	note, found := recall[objectNote](r, id)
	if !found || note.intent != it.note.intent || r.waits() && !note.isReady ||
		!r.isCachedAt(ctx, it.kind(), id, note.version) {
		return false
	}
	it.note = note
	return true
}

// noteApplied remembers how an item was applied.
// Without a cache, it skips an object that a read alone has proved unchanged, because a note would save no request.
func (r *run) noteApplied(it *item, done plan.Outcome) {
	if r.Cache == nil && done.Before == done.After && done.Action == plan.Unchanged && !done.WasTried {
		return
	}
	it.note.version, it.note.isReady = versionOf(done.After), it.desired.IsExempt()
	it.note.fingerprint = plan.FingerprintOf(it.desired, r.FieldManager, done.After)
	// The other warnings stay true until the object changes.
	it.note.warnings = done.Warnings.Without(diag.ManagersMigrated)
	remember(r, it.desired.ID, it.note)
}

// noteReady remembers the version at which an item was seen ready, unless someone has changed our fields in it.
func (r *run) noteReady(it *item, seen *unstructured.Unstructured) {
	if r.Cache == nil {
		return
	}
	isSameVersion := versionOf(seen) == it.note.version
	isLeftAlone := it.desired.CreateOnly && seen.GetUID() == it.note.version.uid
	hasOurFields := it.note.fingerprint != plan.Fingerprint{} &&
		it.note.fingerprint == plan.FingerprintOf(it.desired, r.FieldManager, seen)
	if isSameVersion || isLeftAlone || hasOurFields {
		it.note.version, it.note.isReady = versionOf(seen), true
		remember(r, it.desired.ID, it.note)
	}
}

// setNote is the state in which the last successful run has left a set.
type setNote struct {
	parent metav1.Object
	// swept is the sweepDigest of the last prune that left nothing over.
	// It is zero if there was none, or if another run has written the parent since.
	swept digest
}

// recallParent returns the parent if the cache proves that no other run has written it, or else nil.
// Each write of the parent is on the condition that it is still that version.
func (r *run) recallParent(ctx context.Context) metav1.Object {
	note, found := recall[setNote](r, r.set.Parent())
	forget[setNote](r, r.set.Parent()) // until this run ends well
	if !found || !r.isCachedAt(ctx, applyset.ParentKind, r.set.Parent(), versionOf(note.parent)) {
		return nil
	}
	r.swept = note.swept
	return note.parent
}

// sweepDigest returns the digest of all that decides which members a prune reports.
func (r *run) sweepDigest() digest {
	var ids []string
	for _, it := range r.sendable() {
		ids = append(ids, it.desired.ID.Kind.Group+"/"+it.desired.ID.String())
	}
	slices.Sort(ids)
	return digestOf(ids, r.Wait)
}

// noteSet remembers the parent's version. Call it after the objects were applied, and again after a prune.
func (r *run) noteSet() {
	if r.Cache == nil || r.ledger == nil || r.ledger.Current() == nil {
		return
	}
	if r.swept != r.sweepDigest() || r.ledger.IsContested() {
		r.swept = digest{}
	}
	remember(r, r.set.Parent(), setNote{r.ledger.Current(), r.swept})
}
