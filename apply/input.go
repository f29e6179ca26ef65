package apply

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubefluent/kubefluent/apply/internal/fields"
	"github.com/kubefluent/kubefluent/apply/internal/kinds"
	"github.com/kubefluent/kubefluent/apply/internal/prepare"
	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/backend"
	"github.com/kubefluent/kubefluent/internal/crd"
	"github.com/kubefluent/kubefluent/manifest"
)

// prepare resolves every document before anything is written, and fails those that cannot be applied.
func (r *run) prepare(ctx context.Context, documents []manifest.Document) error {
	r.defined = map[schema.GroupKind]*item{}
	for _, d := range documents {
		it := &item{Change: Change{File: d.File, Line: d.Line}, document: d, definition: crd.From(d.Object)}
		r.items = append(r.items, it)
		if it.definition != nil && r.defined[it.definition.Defines()] == nil {
			r.defined[it.definition.Defines()] = it
		}
	}
	r.inspectBackends()
	r.warnOfUnusedOverrides()
	r.discoverMissing(ctx)
	first := map[kinds.ID]*item{}
	for _, it := range r.items {
		desired, err := r.desiredOf(ctx, it)
		switch earlier := first[desired.ID]; {
		case r.set.ID != "" && desired.ID == r.set.Parent():
			const format = "the %s, at %s:%d, would be the set's own parent; give the set another name"
			return fmt.Errorf(format, desired.ID, it.File, it.Line)
		case err != nil:
			r.finish(&it.Change, Failed, "", err)
		case earlier == nil:
			it.desired, first[desired.ID] = desired, it
		case reflect.DeepEqual(earlier.desired.Object, desired.Object):
			r.finish(&it.Change, Unchanged, "", nil)
		default:
			err := fmt.Errorf("the same object is defined differently at %s:%d; remove one", earlier.File, earlier.Line)
			r.finish(&it.Change, Failed, "", err)
		}
	}
	return nil
}

// inspectBackends warns of the webhooks and the aggregated APIs that will not work as they are written.
func (r *run) inspectBackends() {
	input := make([]*unstructured.Unstructured, len(r.items))
	for i, it := range r.items {
		input[i] = it.document.Object
	}
	for i, it := range r.items {
		if input[i] == nil {
			continue
		}
		for _, finding := range backend.InspectManifest(input[i], fmt.Sprintf("%s:%d", it.File, it.Line), input) {
			r.warn(finding)
		}
	}
}

// discoverMissing asks once for all the kinds that the catalog lacks.
func (r *run) discoverMissing(ctx context.Context) {
	groups := sets.New[string]()
	for _, it := range r.items {
		if it.document.Object == nil {
			continue
		}
		kind := it.document.Object.GroupVersionKind()
		if kind.Kind == "" || r.defined[kind.GroupKind()] != nil {
			continue
		}
		if _, err := r.client.Catalog().ResolveKind(kind); err != nil {
			groups.Insert(kind.Group)
		}
	}
	if len(groups) > 0 {
		_ = r.client.Cluster().Rediscover(ctx, sets.List(groups)...) // a failure shows when each kind is resolved
	}
}

// desiredOf prepares an item's document. It also fills in the kind and the name of its Change, even with an error.
func (r *run) desiredOf(ctx context.Context, it *item) (prepare.Desired, error) {
	if err := prepare.CheckIsRendered(it.File, it.document.Object); err != nil {
		return prepare.Desired{}, err
	}
	if it.document.Object == nil {
		return prepare.Desired{}, problemsError(it.document.Problems, it.Line)
	}
	object, err := prepare.Copy(it.document.Object)
	if err != nil {
		return prepare.Desired{}, err
	}
	it.APIVersion, it.Kind = object.GetAPIVersion(), object.GetKind()
	it.Namespace, it.Name = object.GetNamespace(), object.GetName()
	for _, duplicate := range it.document.Problems {
		message := duplicate.String() + "; the last one counts"
		r.warnAbout(it, duplicate.Line, diag.Warning{Code: diag.DuplicateKey, Action: diag.Repaired, Message: message})
	}
	if reason := prepare.WhyUntimely(object); reason != "" {
		r.warnAbout(it, it.Line, diag.Warning{Code: diag.HookApplied, Action: diag.Kept, Message: reason})
	}
	if err := r.override(object); err != nil {
		return prepare.Desired{}, err
	}
	desired, err := r.prepareObject(ctx, it, object)
	if desired.ID != (kinds.ID{}) {
		it.Namespace = desired.ID.Namespace
	}
	if err == nil && !it.isCurrent {
		it.readyWhen, err = r.compileReady(desired.Policy)
	}
	return desired, err
}

func (r *run) prepareObject(ctx context.Context, it *item, object *unstructured.Unstructured) (prepare.Desired, error) {
	kind, err := r.describe(ctx, it.kind())
	if err != nil {
		return prepare.Desired{}, err
	}
	settings := prepare.Settings{Namespace: r.Namespace, Set: r.set, Owner: r.Owner}
	if r.owner != nil {
		settings.OwnerID = r.owner.ID
	}
	if r.Cache != nil {
		it.note.intent = r.intentOf(object)
		it.isCurrent = r.isCurrent(ctx, it, prepare.IDOf(object, kind, settings))
	}
	if it.isCurrent { // the object will not be sent, so do not fetch its schema
		kind.Shape = func() fields.Shape { return fields.Shape{} }
	}
	return prepare.Object(object, kind, settings)
}

// validate checks an item on the client, against the CRD in the input if there is one.
// For an update, it overlooks what the server would: a value that is no longer allowed, but unchanged.
func (r *run) validate(ctx context.Context, it *item, isUpdate bool) error {
	if r.SkipValidation {
		return nil
	}
	documents := []manifest.Document{it.document}
	documents[0].Object, documents[0].Problems = it.desired.Object, nil // duplicate keys were already reported
	if definer := r.defined[it.desired.ID.Kind]; definer != nil {
		documents = append(documents, definer.document)
	}
	validator := manifest.Validator{Rules: r.Rules, Live: isUpdate, Namespace: it.Namespace}
	results, err := validator.Validate(ctx, r.client.Cluster(), documents)
	if err == nil && results[0].Status == manifest.Invalid {
		return problemsError(results[0].Problems, it.Line)
	}
	return err
}

func problemsError(problems []manifest.Problem, firstLine int) error {
	if len(problems) == 0 {
		return errors.New("the document has no object")
	}
	messages := make([]string, len(problems))
	for i, problem := range problems {
		messages[i] = problem.String()
		if problem.Line != firstLine {
			messages[i] += fmt.Sprintf(" (line %d)", problem.Line)
		}
	}
	return errors.New(strings.Join(messages, "; "))
}
