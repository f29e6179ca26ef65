package feed

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/kubefluent/kubefluent/fluent/internal/track"
)

// Config is what an informer needs to know of its kind, and how it reports to it.
type Config struct {
	Kind    schema.GroupVersionKind
	Example runtime.Object
	// CanWatch is false for a kind that has no such verb. Its informer lists again and again, and is always stale.
	CanWatch bool
	// MayStream is true if the informer should first try to stream each list.
	MayStream bool

	// Changed is called when the informer's health changes.
	Changed func()
	// Doubt asks for a check of the kind.
	Doubt func()
	// HasSameScope reports whether the kind is still namespaced, or still not. A new CRD can change that.
	HasSameScope func(context.Context) bool
	// Misfit is called once for each object that does not fit the Go type.
	Misfit func(*Misfit)
	// Stopped is called when the informer has stopped.
	Stopped func(*Informer)
}

// Health says whether an informer's store can be trusted.
type Health struct {
	// Stale means that the store may lack objects, because no watch is open.
	Stale bool
	// Err is why the last list or watch failed, or nil.
	Err error
}

// Informer is one of client-go's informers, with the loop that feeds it.
type Informer struct {
	toolscache.SharedIndexInformer
	Source *Source

	config Config
	// store is the informer's own. Readers get a view of it.
	store     toolscache.Indexer
	overlay   atomic.Pointer[Listing]
	health    atomic.Pointer[Health]
	retry     chan struct{}
	streams   bool
	retired   context.Context
	retire    context.CancelFunc
	transform toolscache.TransformFunc
	onError   toolscache.WatchErrorHandlerWithContext
	// inFirstList is true while client-go stores the first list, whose objects are transformed already.
	inFirstList atomic.Bool
	// missedDeletions has the key of each placeholder that stands for an object whose last state is unknown.
	missedDeletions sync.Map

	mutex    sync.Mutex
	misfits  map[key]*Misfit
	handlers map[toolscache.ResourceEventHandlerRegistration]Handler
}

// New returns an informer on the ListerWatcher that controller-runtime has made. NewInner makes client-go's informer.
func New(
	stock toolscache.ListerWatcher,
	config Config,
	newInner func(toolscache.ListerWatcher) toolscache.SharedIndexInformer,
) *Informer {
	i := &Informer{
		Source:   NewSource(stock, config.Kind, config.Example),
		config:   config,
		retry:    make(chan struct{}, 1),
		streams:  config.MayStream,
		onError:  toolscache.DefaultWatchErrorHandler,
		misfits:  map[key]*Misfit{},
		handlers: map[toolscache.ResourceEventHandlerRegistration]Handler{},
	}
	i.retired, i.retire = context.WithCancel(context.Background())
	i.health.Store(&Health{})
	i.SharedIndexInformer = newInner(&listerWatcher{informer: i})
	i.store = i.SharedIndexInformer.GetIndexer()
	return i
}

// Example returns an object of the informer's Go type. The caller must not change it.
func (i *Informer) Example() runtime.Object {
	return i.config.Example
}

// Health returns the current health.
func (i *Informer) Health() Health {
	return *i.health.Load()
}

func (i *Informer) setHealth(health Health) {
	last := i.health.Swap(&health)
	if (last.Err == nil) != (health.Err == nil) {
		i.config.Doubt()
	}
	if last.Stale != health.Stale || last.Err != nil || health.Err != nil {
		i.config.Changed()
	}
}

// Retry shortens the pause after a failure, because there is a sign that the next try will work.
func (i *Informer) Retry() {
	select {
	case i.retry <- struct{}{}:
	default:
	}
}

// Retire ends the requests of an informer that is about to be removed from its cache.
func (i *Informer) Retire() {
	i.retire()
}

// HasSynced is false for a retired informer, whose first list may be a made-up empty one.
func (i *Informer) HasSynced() bool {
	return i.SharedIndexInformer.HasSynced() && i.retired.Err() == nil
}

// Run is RunWithContext for a channel.
func (i *Informer) Run(stop <-chan struct{}) {
	i.RunWithContext(wait.ContextForChannel(stop))
}

// RunWithContext runs the informer. A retired one syncs before it stops,
// because controller-runtime keeps a goroutine for each informer of several namespaces until then.
func (i *Informer) RunWithContext(ctx context.Context) {
	defer i.config.Stopped(i)
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	defer context.AfterFunc(ctx, func() {
		defer stop()
		_ = wait.PollUntilContextTimeout(
			running,
			time.Millisecond,
			time.Second,
			true,
			func(context.Context) (bool, error) {
				return i.retired.Err() == nil || i.SharedIndexInformer.HasSynced(), nil
			},
		)
	})()
	i.SharedIndexInformer.RunWithContext(running)
}

// SetWatchErrorHandlerWithContext sets the function that hears of each failure, as in client-go.
func (i *Informer) SetWatchErrorHandlerWithContext(handler toolscache.WatchErrorHandlerWithContext) error {
	err := i.SharedIndexInformer.SetWatchErrorHandlerWithContext(handler) // it fails once the informer runs
	if err == nil {
		i.onError = handler
	}
	return err
}

// SetWatchErrorHandler is SetWatchErrorHandlerWithContext for a handler that takes no context.
func (i *Informer) SetWatchErrorHandler(handler toolscache.WatchErrorHandler) error {
	return i.SetWatchErrorHandlerWithContext(func(_ context.Context, r *toolscache.Reflector, err error) {
		handler(r, err)
	})
}

// reportError calls the error handler. A handler expects a reflector, and reads its names.
func (i *Informer) reportError(ctx context.Context, err error) {
	options := toolscache.ReflectorOptions{Name: i.config.Kind.String()}
	i.onError(ctx, toolscache.NewReflectorWithOptions(&listerWatcher{informer: i}, i.config.Example, nil, options), err)
}

// SetTransform sets the function that each object passes once, as in client-go.
func (i *Informer) SetTransform(transform toolscache.TransformFunc) error {
	err := i.SharedIndexInformer.SetTransform(i.beforeStore) // it fails once the informer runs
	if err == nil {
		i.transform = transform
	}
	return err
}

// beforeStore is the transform of client-go's informer.
func (i *Informer) beforeStore(object any) (any, error) {
	if k, isMissed := i.missedDeletions.LoadAndDelete(object); isMissed {
		missed := toolscache.DeletedFinalStateUnknown{Key: fmt.Sprint(k), Obj: object}
		if last, isStored, _ := i.store.GetByKey(missed.Key); isStored {
			missed.Obj = last
		}
		return missed, nil
	}
	if i.transform == nil || i.inFirstList.Load() {
		return object, nil
	}
	return i.transform(object)
}

func (i *Informer) transformed(object runtime.Object) (runtime.Object, error) {
	if i.transform == nil {
		return object, nil
	}
	result, err := i.transform(object)
	if err != nil {
		return nil, fmt.Errorf("the cache's transform failed: %w", err)
	}
	object, ok := result.(runtime.Object)
	if !ok {
		return nil, fmt.Errorf("the cache's transform returned %T, which is no Kubernetes object", result)
	}
	return object, nil
}

// bare returns an object of the informer's Go type that has only a name and a version.
func (i *Informer) bare(k key, resourceVersion string) runtime.Object {
	object, _ := reflect.New(reflect.TypeOf(i.config.Example).Elem()).Interface().(runtime.Object)
	object.GetObjectKind().SetGroupVersionKind(i.config.Kind)
	if m, err := meta.Accessor(object); err == nil {
		m.SetNamespace(k.Namespace)
		m.SetName(k.Name)
		m.SetResourceVersion(resourceVersion)
	}
	return object
}

// Misfits returns the objects that exist and do not fit the Go type.
func (i *Informer) Misfits() []*Misfit {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	return slices.Collect(maps.Values(i.misfits))
}

// Misfit returns the object of that name if it exists and does not fit the Go type, or else nil.
func (i *Informer) Misfit(namespace, name string) *Misfit {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	return i.misfits[key{Namespace: namespace, Name: name}]
}

func (i *Informer) setMisfit(k key, misfit *Misfit) {
	i.mutex.Lock()
	isNew := misfit != nil && i.misfits[k] == nil
	if i.misfits[k] = misfit; misfit == nil {
		delete(i.misfits, k)
	}
	i.mutex.Unlock()
	if isNew {
		i.config.Misfit(misfit)
	}
}

func (i *Informer) setMisfits(all map[key]*Misfit) {
	for k, misfit := range all {
		i.setMisfit(k, misfit)
	}
	i.mutex.Lock()
	defer i.mutex.Unlock()
	i.misfits = all
}

// listerWatcher is what client-go's informer sees: one list, and then one watch that lasts.
type listerWatcher struct {
	informer *Informer
	syncer   *syncer
	// following is the goroutine of the watch. client-go lists again only if it has stopped the watch itself.
	following sync.WaitGroup
}

func (lw *listerWatcher) IsWatchListSemanticsUnSupported() bool {
	return true
}

func (lw *listerWatcher) List(options metav1.ListOptions) (runtime.Object, error) {
	return lw.ListWithContext(context.Background(), options)
}

func (lw *listerWatcher) Watch(options metav1.ListOptions) (watch.Interface, error) {
	return lw.WatchWithContext(context.Background(), options)
}

func (lw *listerWatcher) ListWithContext(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	lw.following.Wait()
	i := lw.informer
	lw.syncer = &syncer{
		Informer:  i,
		selectors: metav1.ListOptions{LabelSelector: options.LabelSelector, FieldSelector: options.FieldSelector},
		pauses:    track.Backoff(longestPause),
	}
	ctx, release := track.Within(ctx, i.retired)
	context.AfterFunc(ctx, release) // a streamed list goes on as the watch, so the context must outlast this call
	list, err := lw.syncer.firstList(ctx)
	if i.retired.Err() != nil {
		list, err = &metav1.List{}, nil
	}
	if err != nil {
		return nil, err
	}
	i.inFirstList.Store(true)
	return list, nil
}

func (lw *listerWatcher) WatchWithContext(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	if lw.syncer == nil || options.SendInitialEvents != nil { // a wrapper has hidden IsWatchListSemanticsUnSupported
		return nil, errors.New("this ListerWatcher must list before it watches")
	}
	s, events := lw.syncer, make(chan watch.Event)
	s.inFirstList.Store(false)
	proxy := watch.NewProxyWatcher(events)
	ctx, stop := track.Within(ctx, s.retired)
	s.send = func(event watch.Event) {
		select {
		case events <- event:
		case <-ctx.Done():
		}
	}
	lw.following.Go(func() { s.follow(ctx) })
	lw.following.Go(func() {
		<-proxy.StopChan()
		stop()
	})
	return proxy, nil
}
