package optional

import (
	"context"
	"reflect"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/skew"
)

// refusesWatchListSince is the first release that does not just ignore the request to stream a list.
const refusesWatchListSince = 19

// feed lists and watches for one informer, and tells its store how that goes.
type feed struct {
	store  *store
	goType reflect.Type
	source toolscache.ListerWatcherWithContext
	// tolerant is the source, for an add-on's kind. A built-in one keeps controller-runtime's, which speaks protobuf.
	tolerant *fluent.ListerWatcher

	failure  error     // guarded by the store's mutex
	watchDue time.Time // when the last watch was to end
}

func (s *store) newFeed(stock toolscache.ListerWatcher, example runtime.Object) *feed {
	k := s.kind
	f := &feed{store: s, goType: reflect.TypeOf(example), source: toolscache.ToListerWatcherWithContext(stock)}
	if !skew.IsBuiltIn(k.gvk.Group) {
		if where, ok := scopeOf(stock); ok {
			log := func(w diag.Warning) { k.cache.log.Info(w.String(), "kind", nameOf(k.gvk)) }
			f.tolerant = where.within(k.cache.client.Kind(k.gvk)).
				ListerWatcher(example, fluent.Labels(where.labels), fluent.Fields(where.fields), fluent.OnWarning(log))
			f.source = f.tolerant
		}
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.feeds = append(s.feeds, f)
	return f
}

func (f *feed) IsWatchListSemanticsUnSupported() bool {
	release := skew.Minor(f.store.kind.cache.client.Catalog().ServerVersion())
	return f.tolerant != nil || release > 0 && release < refusesWatchListSince
}

func (f *feed) List(options metav1.ListOptions) (runtime.Object, error) {
	return f.ListWithContext(context.Background(), options)
}

func (f *feed) Watch(options metav1.ListOptions) (watch.Interface, error) {
	return f.WatchWithContext(context.Background(), options)
}

func (f *feed) ListWithContext(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	f.noteEarlyEnd()
	list, err := f.source.ListWithContext(ctx, options)
	if err != nil { // only a watch that works ends a failure: lists alone leave the cache stale
		f.store.note(ctx, f, err)
	}
	return list, err
}

func (f *feed) WatchWithContext(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	f.noteEarlyEnd()
	events, err := f.source.WatchWithContext(ctx, options)
	if err == nil && options.TimeoutSeconds != nil {
		f.watchDue = time.Now().Add(time.Duration(*options.TimeoutSeconds) * time.Second * 9 / 10)
	}
	if err == nil || options.SendInitialEvents == nil { // or else the informer falls back to a list
		f.store.note(ctx, f, err)
	}
	return events, err
}

// noteEarlyEnd has the kind checked if its last watch was cut short. Some servers leave the next one silent, whatever is wrong.
func (f *feed) noteEarlyEnd() {
	if time.Now().Before(f.watchDue) {
		f.store.kind.wake()
	}
	f.watchDue = time.Time{}
}
