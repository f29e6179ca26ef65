package apply

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubefluent/kubefluent/apply/internal/applyset"
	"github.com/kubefluent/kubefluent/apply/internal/kinds"
	"github.com/kubefluent/kubefluent/apply/internal/prepare"
	"github.com/kubefluent/kubefluent/apply/internal/redact"
	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/crd"
	"github.com/kubefluent/kubefluent/internal/expression"
	"github.com/kubefluent/kubefluent/manifest"
)

// run is the state of one call.
type run struct {
	Options
	client *fluent.Client
	items  []*item
	// defined holds the CRDs in the input, by the kind that each defines.
	defined map[schema.GroupKind]*item
	schemas schemas
	// owner is the object behind Options.Owner, or nil.
	owner         *applyset.Object
	isOwnerCached bool
	// set is zero if the run names none, and ledger is then nil.
	set         applyset.Set
	ledger      *applyset.Ledger
	ledgerMutex sync.Mutex
	// swept is not zero if the prune can be skipped: the last one had the same objects as input,
	// and the cache proves that no other run has changed the set since.
	swept digest
	// removesSet is set by DeleteSet, which deletes the parent after the members.
	removesSet bool
	// waited is how much of WaitTimeout is used up.
	waited time.Duration

	// mutex guards what follows, and the Change and the live object of each item.
	mutex    sync.Mutex
	warnings diag.Warnings
	pruned   []*Change
}

// item is one document on its way to the cluster. Its Action is "" until that is settled.
type item struct {
	Change
	document manifest.Document
	// desired has no object if the document cannot be sent.
	desired    prepare.Desired
	definition *crd.Definition // if it is a CRD
	// note is what the client remembers of the object. isCurrent is set if the cache proves that the note still holds.
	note      objectNote
	isCurrent bool
	// readyWhen is the user's own test of readiness, or nil.
	readyWhen expression.Condition
	// live is the object as it was last seen, if the run needs that.
	live *unstructured.Unstructured
	// replaced is the UID that it had before it was recreated, or "".
	replaced types.UID
	// isHome is set for the parent's Namespace, if this run has created it before the parent.
	isHome bool
	// mayBeMember is set if the object was a member of the set, or if a write may have made it one.
	mayBeMember bool
	// inDoubt is set if a write has failed in a way that the server may still carry out.
	inDoubt bool
	// changedAt is when it was written, if it is a CRD that has changed.
	changedAt time.Time
}

// secrets returns a redactor for the values in the manifest, if that is a Secret.
func (it *item) secrets() redact.Secrets {
	return redact.In(it.desired.Object.Object, it.document.Object.Object)
}

// sendable returns the items that have an object to send.
func (r *run) sendable() []*item {
	return slices.DeleteFunc(slices.Clone(r.items), func(it *item) bool { return it.desired.Object == nil })
}

func (r *run) waits() bool {
	return r.Wait && !r.DryRun
}

func (r *run) result(err error) (*Result, error) {
	result := &Result{Changes: []Change{}, Warnings: append(diag.Warnings{}, r.warnings...)}
	for _, it := range r.items {
		if it.Action != "" {
			result.Changes = append(result.Changes, it.Change)
		}
	}
	for _, change := range r.pruned {
		result.Changes = append(result.Changes, *change)
	}
	failed := slices.DeleteFunc(slices.Clone(result.Changes), func(c Change) bool { return c.Action != Failed })
	switch {
	case len(failed) == 0:
	case err == nil:
		err = &FailedError{Changes: failed}
	case errors.As(err, new(*WaitError)): // one deletion was refused, and another did not finish
		err = errors.Join(&FailedError{Changes: failed}, err)
	}
	return result, err
}

// finish records and reports the outcome for an object. With an error the action is Failed, unless it is Skipped.
func (r *run) finish(change *Change, action Action, diff string, err error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	change.Action, change.Diff, change.Err = action, diff, err
	if err != nil && action != Skipped {
		change.Action = Failed
	}
	if r.OnChange != nil {
		r.OnChange(*change)
	}
}

func (r *run) warn(w diag.Warning) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.warnings = append(r.warnings, w)
	if r.OnWarning != nil {
		r.OnWarning(w)
	}
}

// warnAbout completes a warning about a document.
func (r *run) warnAbout(it *item, line int, w diag.Warning) {
	w.Subject, w.Source, w.Remedy = it.id().String(), fmt.Sprintf("%s:%d", it.File, line), w.Code.Remedy()
	r.warn(w)
}

// warnOfSet warns about a set, or about something in it.
func (r *run) warnOfSet(code diag.Code, action diag.Action, subject, message string) {
	r.warn(r.setWarning(code, action, subject, message))
}

func (r *run) setWarning(code diag.Code, action diag.Action, subject, message string) diag.Warning {
	w := diag.Warning{Code: code, Action: action, Subject: subject, Message: message, Remedy: code.Remedy()}
	if r.set.ID != "" {
		w.Source = "set " + r.set.Namespace + "/" + r.set.Name
	}
	return w
}

// warnOfServer returns the handler for the server's warnings about an object.
func (r *run) warnOfServer(about kinds.ID, secrets redact.Secrets) func(diag.Warning) {
	return func(w diag.Warning) {
		w.Subject, w.Message = about.String(), secrets.Replace(w.Message)
		r.warn(w)
	}
}

// quiet drops the server's warnings, for a request whose warnings another request repeats.
func quiet() fluent.Option {
	return fluent.OnWarning(func(diag.Warning) {})
}

type objects = fluent.Resource[unstructured.Unstructured]

func (r *run) objectsOf(it *item) objects {
	return r.client.Kind(it.kind()).Namespace(it.Namespace)
}

func metadataOf(in objects) fluent.Resource[metav1.PartialObjectMetadata] {
	return fluent.As[metav1.PartialObjectMetadata](in)
}
