package kindcache

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent/optional/internal/feed"
)

// form is a way to hold the objects of a kind. controller-runtime has separate informers for each.
type form int

const (
	typedForm form = iota
	unstructuredForm
	metadataForm
)

func formOf(object runtime.Object) form {
	switch object.(type) {
	case runtime.Unstructured:
		return unstructuredForm
	case *metav1.PartialObjectMetadata, *metav1.PartialObjectMetadataList:
		return metadataForm
	}
	return typedForm
}

// newObject returns an empty object of the kind.
func (k *Kind) newObject(f form) (client.Object, error) {
	var object client.Object
	switch f {
	case unstructuredForm:
		object = &unstructured.Unstructured{}
	case metadataForm:
		object = &metav1.PartialObjectMetadata{}
	default:
		made, err := k.cache.stockOptions.Scheme.New(k.GVK)
		if err != nil {
			return nil, err
		}
		if object, _ = made.(client.Object); object == nil {
			return nil, fmt.Errorf("%s is no object", k)
		}
		return object, nil
	}
	object.GetObjectKind().SetGroupVersionKind(k.GVK)
	return object, nil
}

// entry is one form of a kind, from its first use until its informers are removed.
type entry struct {
	form       form
	example    client.Object
	backend    cache.Cache
	namespaced bool

	// life ends when the entry is closed. That waits for its users, so that none makes a new informer afterwards.
	life  context.Context
	end   context.CancelFunc
	users sync.WaitGroup

	// The kind's mutex guards the rest.

	// informer covers all namespaces. It is nil while there were only reads, which start each namespace on demand.
	informer cache.Informer
	// isRequired is set once the informer was handed to something that always runs. Nobody would add its
	// event handlers again, so it is never closed for lack of use.
	isRequired bool
	// isWarm is set if an index has started the informer.
	isWarm bool
}

// enter returns the entry of a form, and opens it if need be. The caller must call its users' Done.
func (k *Kind) enter(ctx context.Context, f form) (*entry, error) {
	if err := k.admit(ctx); err != nil {
		return nil, err
	}
	k.mutex.Lock()
	defer k.mutex.Unlock()
	e, err := k.open(ctx, f)
	if err == nil {
		e.users.Add(1)
	}
	return e, err
}

// admit refuses an optional kind that is known not to be usable, and asks again about a kind that seems absent.
func (k *Kind) admit(ctx context.Context) error {
	state := k.tracker.State()
	isOut := k.isOptional.Load() && state.Checked() && !state.Usable
	// Rights are not decided from memory: to ask again is quick, and the right to list is enough for a read.
	if isOut && !meta.IsNoMatchError(state.Err) && !apierrors.IsForbidden(state.Err) {
		return state.Err
	}
	if _, err := k.resolve(ctx); err != nil && (isOut || len(k.informers.all()) == 0) {
		return k.unusable(err)
	}
	return nil
}

// open sends no request. The caller holds the mutex.
func (k *Kind) open(ctx context.Context, f form) (*entry, error) {
	if err := k.followResource(ctx); err != nil {
		return nil, err
	}
	if e := k.entries[f]; e != nil {
		return e, nil
	}
	example, err := k.newObject(f)
	if err != nil {
		return nil, err
	}
	e := &entry{form: f, example: example, backend: k.backend.Cache, namespaced: k.resource.Load().Namespaced}
	e.life, e.end = context.WithCancel(context.Background())
	k.entries[f] = e
	for _, i := range k.indexes {
		if i.form != f {
			continue
		}
		if err := e.addIndex(ctx, i); err != nil {
			return nil, errors.Join(err, k.close(e))
		}
	}
	return e, nil
}

// openInformer starts the informers of all namespaces, and does not wait for them. The caller holds the kind's mutex.
func (e *entry) openInformer(ctx context.Context) (_ cache.Informer, err error) {
	if e.informer == nil {
		e.informer, err = e.backend.GetInformer(ctx, e.example, cache.BlockUntilSynced(false))
	}
	return e.informer, err
}

// followResource makes the kind's informers fit the catalog. The caller holds the mutex.
//
// A CRD can be replaced by one of the other scope, or with another plural, and an informer is made for one of each.
func (k *Kind) followResource(ctx context.Context) error {
	last := k.resource.Load()
	now, err := k.cache.options.Cluster.Catalog().ResolveKind(k.GVK)
	switch {
	case err != nil && last == nil:
		return k.unusable(err)
	case err != nil, last != nil && isSameResource(*last, now):
		return nil //nolint:nilerr // the informers stay until the tracker decides that the kind is gone
	}
	replacement, err := k.cache.backendFor(k, now)
	if err != nil {
		return err
	}
	required := map[form][]feed.Handler{}
	for _, e := range k.entries {
		if informers := k.informers.of(e.form, ""); e.isRequired && len(informers) > 0 {
			required[e.form] = informers[0].Handlers() // those of all namespaces are the same
		}
		err = errors.Join(err, k.close(e))
	}
	if last != nil {
		k.backend.stop()
		k.replacements.Add(1)
	}
	k.backend = replacement
	k.resource.Store(new(now))
	for f, handlers := range required {
		err = errors.Join(err, k.requireAgain(ctx, f, handlers))
	}
	k.cache.changed.Fire()
	return err
}

func isSameResource(a, b discovery.Resource) bool {
	return a.Name == b.Name && a.Namespaced == b.Namespaced
}

func (k *Kind) requireAgain(ctx context.Context, f form, handlers []feed.Handler) error {
	e, err := k.open(ctx, f)
	if err != nil {
		return err
	}
	informer, err := e.openInformer(ctx)
	if err != nil {
		return err
	}
	e.isRequired = true
	for _, handler := range handlers {
		if _, err := informer.AddEventHandlerWithOptions(handler.ResourceEventHandler, handler.Options); err != nil {
			return err
		}
	}
	return nil
}

// close stops the informers of an entry. The caller holds the mutex.
func (k *Kind) close(e *entry) error {
	delete(k.entries, e.form)
	e.end()
	e.users.Wait()
	for _, informer := range k.informers.of(e.form, "") {
		informer.Retire()
		k.informers.remove(informer)
	}
	defer k.cache.changed.Fire()
	return e.backend.RemoveInformer(context.Background(), e.example) // it sends no request
}

// closeUnneeded closes some of the entries that no controller needs. The caller holds the mutex.
func (k *Kind) closeUnneeded(chosen func(*entry) bool) {
	for _, e := range slices.Collect(maps.Values(k.entries)) {
		if k.holds > 0 || e.isRequired || !chosen(e) {
			continue
		}
		if err := k.close(e); err != nil {
			k.cache.options.Log.Error(err, "an informer could not be stopped", "kind", k.String())
		}
	}
}

// Hold keeps the kind's informers running. They stop when the last hold is released, unless something else needs them.
func (k *Kind) Hold() (release func()) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	k.holds++
	return func() {
		k.mutex.Lock()
		defer k.mutex.Unlock()
		k.holds--
		state := k.tracker.State()
		isOut := state.Checked() && !state.Usable
		k.closeUnneeded(func(e *entry) bool { return isOut || !e.isWarm })
	}
}

// RemoveInformer stops the informers of an object's form, and forgets their indexes.
func (c *Cache) RemoveInformer(_ context.Context, object client.Object) error {
	k, err := c.Kind(object)
	if err != nil {
		return err
	}
	k.mutex.Lock()
	defer k.mutex.Unlock()
	f := formOf(object)
	k.indexes = slices.DeleteFunc(k.indexes, func(i *index) bool { return i.form == f })
	if e := k.entries[f]; e != nil {
		return k.close(e)
	}
	return nil
}

// holdsUpStart reports whether the manager must still wait for the kind: for a required
// informer until it has synced, and for one that an index has started until it has synced or failed.
func (k *Kind) holdsUpStart() bool {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	for _, e := range k.entries {
		isPending := slices.ContainsFunc(k.informers.of(e.form, ""), k.isPending)
		if e.isRequired && !e.informer.HasSynced() || e.isWarm && isPending {
			return true
		}
	}
	return false
}

// isPending reports whether an informer has neither synced nor failed.
func (k *Kind) isPending(informer *feed.Informer) bool {
	return !informer.HasSynced() && k.obstacle(informer) == nil
}

func (k *Kind) hasUnsyncedInformer() bool {
	return slices.ContainsFunc(k.informers.all(), func(informer *feed.Informer) bool { return !informer.HasSynced() })
}
