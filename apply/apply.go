package apply

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/apply/internal/fields"
	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/doctor"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/crd"
	"github.com/kubefluent/kubefluent/manifest"
)

// Options adjust [Apply]. The zero value applies, and prunes nothing.
type Options struct {
	// FieldManager owns the fields that are applied. The default is "kubefluent".
	FieldManager string
	// Namespace is for the objects that name none, and for the set's parent. The default is "default".
	Namespace string
	// Force takes fields from other managers. It also takes over an object
	// that kubectl made, so that what is not in the manifest is removed.
	Force bool
	// DryRun changes nothing. What the server cannot try, because it depends on a
	// Namespace or a CRD that is not there yet, is validated against its schema instead.
	DryRun bool
	// Diff fills in [Change.Diff].
	Diff bool
	// SkipValidation turns off the checks on the client, for an API whose published schema is wrong.
	// They are made only where the server cannot check: in a fallback, and in parts of a dry run.
	SkipValidation bool
	// Rules, from cel.NewRules, adds a CRD's CEL rules to those checks.
	Rules manifest.Rules
	// Owner becomes an owner of the objects, and of the set's parent, so that they are deleted with it. See [metav1.NewControllerRef].
	// An object that is marked to keep, or has [NoOwnerAnnotation], is left out. An owner of a
	// namespaced kind must be in Namespace, and any other object outside that namespace then fails.
	Owner *metav1.OwnerReference

	// Wait waits until the objects are ready, prunes only then, and waits until what it pruned is gone. A dry run does not wait.
	Wait bool
	// WaitTimeout is how long Wait may take in all, and how long an object that is recreated may take to go. The default is five minutes.
	WaitTimeout time.Duration

	// Set names the set that the objects belong to, and its parent ConfigMap.
	Set string
	// Adopt takes objects from other sets, instead of failing them. It also takes Set from another Owner.
	Adopt bool
	// Prune deletes the members of Set that are not among the documents.
	Prune bool
	// PruneDefinitions lets Prune delete Namespaces and CRDs, and with them all
	// that is inside, other people's objects too. It does nothing without Prune.
	PruneDefinitions bool
	// AllowEmpty accepts an input with no objects, which with Prune deletes the whole set.
	AllowEmpty bool

	// Parallelism is how many objects are applied at once. The default is 8.
	Parallelism int
	// CRDTimeout is how long a new CRD may take to be served. The default is one minute.
	CRDTimeout time.Duration
	// OnChange and OnWarning, if set, see each as it happens, one call at a time.
	OnChange  func(Change)
	OnWarning func(diag.Warning)
	// OnWait, if set, sees after each check the objects that Wait is still waiting for. Each one's Err says why.
	OnWait func(pending []Change)

	_ struct{}
}

// Apply applies documents, which it does not change, and prunes if asked to.
//
// The result is never nil: with an error it still says what was done. If objects failed, the error is a [*FailedError].
// If they were applied, but did not become ready or did not go, it is a [*WaitError].
func Apply(ctx context.Context, c *fluent.Client, documents []manifest.Document, options Options) (*Result, error) {
	options.FieldManager, options.Namespace = cmp.Or(
		options.FieldManager,
		"kubefluent",
	), cmp.Or(
		options.Namespace,
		"default",
	)
	options.Parallelism, options.CRDTimeout = cmp.Or(
		max(options.Parallelism, 0),
		8,
	), cmp.Or(
		options.CRDTimeout,
		time.Minute,
	)
	options.WaitTimeout = cmp.Or(max(options.WaitTimeout, 0), 5*time.Minute)
	r := &run{Options: options, client: c, documents: documents}
	err := r.execute(ctx)

	result := &Result{Changes: []Change{}, Warnings: append(diag.Warnings{}, r.warnings...)}
	for _, it := range r.items {
		if it.Action != "" {
			result.Changes = append(result.Changes, it.Change)
		}
	}
	result.Changes = append(result.Changes, r.pruned...)
	if failed := slices.DeleteFunc(
		slices.Clone(result.Changes),
		func(c Change) bool { return c.Action != Failed },
	); len(
		failed,
	) > 0 {
		switch {
		case err == nil:
			err = &FailedError{Changes: failed}
		case errors.As(err, new(*WaitError)): // one deletion was refused, and another did not finish
			err = errors.Join(&FailedError{Changes: failed}, err)
		}
	}
	return result, err
}

// run is the state of one call.
type run struct {
	Options
	client    *fluent.Client
	documents []manifest.Document
	items     []*item
	// defined holds the CRDs in the input, by the kind that each defines.
	defined map[schema.GroupKind]*item
	set     *set
	// ownerNamespace is "" for an owner that has none.
	ownerNamespace string
	definitions    memo[schema.GroupKind, *crd.Definition]
	shapes         memo[schema.GroupVersionKind, fields.Shape]
	// waited is how much of WaitTimeout is used up.
	waited time.Duration

	mutex    sync.Mutex
	warnings diag.Warnings
	pruned   []Change
}

func (r *run) execute(ctx context.Context) error {
	switch {
	case r.Prune && r.Set == "":
		return errors.New("pruning needs the name of a set, to know what belongs to it")
	case len(r.documents) == 0 && !r.AllowEmpty:
		return errors.New(
			"the input holds no objects; nothing is applied or pruned unless an empty input is expressly allowed",
		)
	}
	if err := r.open(ctx); err != nil {
		return err
	}
	if err := r.applyAll(ctx); err != nil {
		return err
	}
	if slices.ContainsFunc(r.items, func(it *item) bool { return it.Action == Failed }) {
		r.skipPrune("not every document was applied")
		return nil
	}
	if r.waits() {
		if err := r.awaitReady(ctx); err != nil {
			r.skipPrune("not every object became ready")
			return err
		}
	}
	if !r.Prune {
		return nil
	}
	return r.prune(ctx)
}

// open reads what the whole run rests on.
func (r *run) open(ctx context.Context) (err error) {
	if r.Owner != nil {
		err = r.findOwner(ctx)
	}
	if r.Set != "" && err == nil {
		r.set, err = r.openSet(ctx)
	}
	return err
}

func (r *run) applyAll(ctx context.Context) error {
	for _, finding := range doctor.Manifests(r.documents).Without(diag.CheckIncomplete) {
		r.warn(finding)
	}
	r.plan(ctx)
	if r.set != nil {
		if err := r.growSet(ctx); err != nil {
			return err
		}
	}
	for stage := range stageCount {
		if err := r.applyStage(ctx, stage); err != nil {
			return err
		}
	}
	if r.set == nil {
		return nil
	}
	return r.sealSet(ctx)
}

func (r *run) waits() bool {
	return r.Wait && !r.DryRun
}

func (r *run) skipPrune(reason string) {
	if r.Prune {
		r.warn(r.set.warning(diag.PruneSkipped, diag.Skipped, r.Set, "nothing was pruned, because "+reason))
	}
}

func (r *run) warnOfServer(about Change, w diag.Warning) {
	w.Subject = about.subject()
	r.warn(w)
}

func (r *run) warn(w diag.Warning) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.warnings = append(r.warnings, w)
	if r.OnWarning != nil {
		r.OnWarning(w)
	}
}

// finish settles the outcome for an object. An error makes it a failure, unless it was skipped.
func (r *run) finish(change *Change, action Action, err error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if change.Action, change.Err = action, err; err != nil && action != Skipped {
		change.Action = Failed
	}
	if r.OnChange != nil {
		r.OnChange(*change)
	}
}

// callOptions are those of every write about one object.
func (r *run) callOptions(about Change, secrets *strings.Replacer) []fluent.Option {
	options := []fluent.Option{fluent.OnWarning(func(w diag.Warning) {
		w.Message = secrets.Replace(w.Message)
		r.warnOfServer(about, w)
	})}
	if r.DryRun {
		options = append(options, fluent.DryRun())
	}
	return options
}

// quiet is for a call whose warnings another call repeats.
func quiet() fluent.Option {
	return fluent.OnWarning(func(diag.Warning) {})
}
