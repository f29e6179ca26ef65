package apply

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/fluent"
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
	// TakeOver names field managers, such as "helm", whose fields become ours, so that what is not in the manifest is removed.
	// Use it only with the whole manifests that the manager had.
	TakeOver []string
	// DryRun changes nothing. What the server cannot try, because it depends on a
	// Namespace or a CRD that is not there yet, is validated against its schema instead.
	DryRun bool
	// Diff fills in [Change.Diff].
	Diff bool
	// SkipValidation turns off the checks on the client, for an API whose published schema is wrong.
	// They are made only where the server cannot check: in a fallback, and in parts of a dry run.
	SkipValidation bool
	// Rules, from cel.NewRules, adds a CRD's CEL rules to those checks, and evaluates [ReadyAnnotation].
	Rules manifest.Rules
	// Owner becomes an owner of the objects, and of the set's parent, so that they are deleted with it. See [metav1.NewControllerRef].
	// An object that is marked to keep, or has [NoOwnerAnnotation], is left out. An owner of a
	// namespaced kind must be in Namespace, and any other object outside that namespace then fails.
	Owner *metav1.OwnerReference
	// Overrides annotate objects of the input.
	Overrides []Override
	// Cache lets a reconciler skip every request for what has not changed since the client's last run.
	// It is asked for the objects, for Owner and for the set's parent.
	Cache Cache

	// Wait waits until the objects are ready, and prunes only then: in stages, of which each must be gone before the next. A dry run does not wait.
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
	// OnWait, if set, sees the objects that Wait is still waiting for, after a change and at least once a second. Each one's Err says why.
	OnWait func(pending []Change)

	_ struct{}
}

func (o Options) withDefaults() Options {
	o.FieldManager = cmp.Or(o.FieldManager, "kubefluent")
	o.Namespace = cmp.Or(o.Namespace, "default")
	o.Parallelism = cmp.Or(max(o.Parallelism, 0), 8)
	o.CRDTimeout = cmp.Or(o.CRDTimeout, time.Minute)
	o.WaitTimeout = cmp.Or(max(o.WaitTimeout, 0), 5*time.Minute)
	return o
}

// Apply applies documents, which it does not change, and prunes if asked to.
//
// The result is never nil: with an error it still says what was done. If objects failed, the error is a [*FailedError].
// If they were applied, but did not become ready or did not go, it is a [*WaitError].
func Apply(ctx context.Context, c *fluent.Client, documents []manifest.Document, options Options) (*Result, error) {
	r := &run{Options: options.withDefaults(), client: c}
	return r.result(r.apply(ctx, documents))
}

// apply is the main loop. It returns an error that ends the run. An object's failure is recorded in its item.
func (r *run) apply(ctx context.Context, documents []manifest.Document) error {
	switch {
	case r.Prune && r.Set == "":
		return errors.New("pruning needs the name of a set, to know what belongs to it")
	case len(documents) == 0 && !r.AllowEmpty:
		return errors.New("the input holds no objects; nothing is applied or pruned without AllowEmpty")
	}
	if err := r.findOwner(ctx); err != nil {
		return err
	}
	if err := r.openSet(ctx); err != nil {
		return err
	}
	if err := r.prepare(ctx, documents); err != nil {
		return err
	}
	if err := r.confirmOwner(ctx); err != nil {
		return err
	}
	if err := r.growSet(ctx); err != nil {
		return err
	}
	if err := r.applyStages(ctx); err != nil {
		return err
	}
	if err := r.sealSet(ctx); err != nil {
		return err
	}
	r.noteSet()
	if slices.ContainsFunc(r.items, func(it *item) bool { return it.Action == Failed }) {
		r.skipPrune("not every document was applied")
		return nil
	}
	if err := r.awaitReady(ctx); err != nil {
		r.skipPrune("not every object became ready")
		return err
	}
	if !r.Prune || r.swept != (digest{}) {
		return nil
	}
	return r.prune(ctx)
}
