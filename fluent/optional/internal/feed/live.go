package feed

import (
	"context"
	"maps"
	"net/url"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
)

// Listing is what the server holds now of an informer's objects, transformed and indexed as in its store.
type Listing struct {
	// Misfits are the objects that do not fit the Go type. The listing has their last version that did fit, if any.
	Misfits []*Misfit

	informer *Informer
	objects  toolscache.Indexer
	// namespace and name are what was asked for. An empty one means all.
	namespace, name string
}

// ListLive asks the server for the informer's objects of a namespace and a name. An empty one means all.
//
// It lists even for one object, so it needs only the rights of the informer, and the cache's selectors apply.
func (i *Informer) ListLive(ctx context.Context, namespace, name string) (*Listing, error) {
	l := &Listing{informer: i, namespace: namespace, name: name}
	l.objects = toolscache.NewIndexer(toolscache.MetaNamespaceKeyFunc, maps.Clone(i.store.GetIndexers()))
	var terms []string
	if name != "" {
		terms = append(terms, fields.OneTermEqualSelector("metadata.name", name).String())
	}
	if scope := i.Source.Scope(); namespace != "" && (scope == nil || scope.Namespace == "") {
		terms = append(terms, fields.OneTermEqualSelector("metadata.namespace", namespace).String())
	}
	narrow := func(query url.Values) {
		if all := slices.Concat(query["fieldSelector"], terms); len(all) > 0 {
			query.Set("fieldSelector", strings.Join(all, ","))
		}
	}
	_, err := i.Source.each(ctx, metav1.ListOptions{}, narrow, l.add)
	return l, err
}

func (l *Listing) add(object runtime.Object) error {
	misfit, isMisfit := object.(*Misfit)
	if !isMisfit {
		object, err := l.informer.transformed(object)
		if err != nil {
			return err
		}
		return l.objects.Add(object)
	}
	l.Misfits = append(l.Misfits, misfit)
	last, _, err := l.informer.store.Get(misfit)
	if fitted, ok := last.(metav1.Object); ok && fitted.GetUID() == misfit.UID {
		return l.objects.Add(last)
	}
	return err
}

// Show makes the readers of the informer see the listing, until hide is called. The informer's store does not
// change, so its event handlers miss nothing. The caller shows one listing at a time.
//
// In this way a live read goes through the same reader as a cached one, with its selectors, indexes and limits.
func (l *Listing) Show() (hide func()) {
	l.informer.overlay.Store(l)
	return func() { l.informer.overlay.Store(nil) }
}

// GetIndexer returns the store, as controller-runtime's reader should see it.
func (i *Informer) GetIndexer() toolscache.Indexer {
	return view{Indexer: i.store, informer: i}
}

// view is a store with a [Listing] on top. Other readers can see that too, so it only answers what it was asked.
type view struct {
	toolscache.Indexer
	informer *Informer
}

func (v view) GetByKey(storeKey string) (any, bool, error) {
	object, exists, err := v.Indexer.GetByKey(storeKey)
	if l := v.informer.overlay.Load(); l != nil && !exists {
		return l.objects.GetByKey(storeKey)
	}
	return object, exists, err
}

func (v view) List() []any {
	if l := v.informer.overlay.Load(); l != nil && l.name == "" && l.namespace == "" {
		return l.objects.List()
	}
	return v.Indexer.List()
}

func (v view) ByIndex(index, value string) ([]any, error) {
	l := v.informer.overlay.Load()
	if l == nil || l.name != "" {
		return v.Indexer.ByIndex(index, value)
	}
	live, err := l.objects.ByIndex(index, value)
	if err != nil || l.namespace == "" {
		return live, err
	}
	stored, err := v.Indexer.ByIndex(index, value)
	isListed := func(object any) bool { return namespaceOf(object) == l.namespace }
	isOther := func(object any) bool { return !isListed(object) }
	return slices.Concat(slices.DeleteFunc(live, isOther), slices.DeleteFunc(stored, isListed)), err
}

func namespaceOf(object any) string {
	name, _ := toolscache.ObjectToName(object) // the store has computed it before
	return name.Namespace
}
