package optional

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubefluent/kubefluent/fluent/internal/track"
)

// store is one of controller-runtime's caches, for one kind. It knows whether its informers work.
type store struct {
	cache.Cache
	kind *kind
	// term is the one that it was made in, and life ends when it is closed.
	term, life context.Context
	end        context.CancelCauseFunc
	forgetTerm func() bool

	mutex sync.Mutex
	feeds []*feed
	// healthy ends when an informer fails, or when the store is closed.
	healthy context.Context
	spoil   context.CancelCauseFunc
}

func newStore(ctx, term context.Context, k *kind) (_ *store, err error) {
	s := &store{kind: k, term: term, forgetTerm: func() bool { return false }}
	options := k.cache.options
	options.ByObject = k.byObject
	newInformer := options.NewInformer
	if newInformer == nil {
		newInformer = toolscache.NewSharedIndexInformer
	}
	options.NewInformer = func(stock toolscache.ListerWatcher, example runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
		return newInformer(s.newFeed(stock, example), example, resync, indexers)
	}
	if options.DefaultWatchErrorHandler == nil {
		options.DefaultWatchErrorHandler = func(ctx context.Context, reflector *toolscache.Reflector, err error) {
			if !k.optional.Load() && s.life.Err() == nil { // its controllers say why, once
				toolscache.DefaultWatchErrorHandler(ctx, reflector, err)
			}
		}
	}
	if s.Cache, err = k.cache.newCache(k.cache.config, options); err != nil {
		return nil, err
	}
	s.life, s.end = context.WithCancelCause(context.Background())
	s.healthy, s.spoil = context.WithCancelCause(s.life)
	k.cache.spawn(func(ctx context.Context) {
		defer context.AfterFunc(ctx, func() { s.end(errStopped) })()
		ctx, release := track.Within(ctx, s.life)
		defer release()
		if err := s.Start(ctx); err != nil {
			s.end(err)
		}
	})
	if !k.cache.isStarted() {
		return s, nil
	}
	// With no informer yet, this waits only for the start. Before that, reads would fail.
	starting, release := track.Within(ctx, k.cache.ctx)
	defer release()
	if !s.WaitForCacheSync(starting) {
		s.end(context.Cause(starting))
		return nil, fmt.Errorf("starting the cache of %s: %w", nameOf(k.gvk), context.Cause(starting))
	}
	return s, nil
}

func (s *store) health() context.Context {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.healthy
}

// failure returns why an informer cannot list or watch, or nil.
func (s *store) failure() error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.failureLocked()
}

func (s *store) failureLocked() (err error) {
	for _, f := range s.feeds {
		err = cmp.Or(err, f.failure)
	}
	return err
}

// note keeps the outcome of an informer's request.
func (s *store) note(ctx context.Context, f *feed, err error) {
	if ctx.Err() != nil || apierrors.IsResourceExpired(err) || apierrors.IsGone(err) ||
		apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge) {
		return // it is stopping, or is about to list again
	}
	if apierrors.IsNotFound(err) { // a reader would take it for the absence of its object
		err = errors.New(err.Error())
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if err == nil && f.failure == nil {
		return
	}
	if f.failure = err; err != nil {
		s.spoil(err)
	}
	s.recoverLocked()
	s.kind.wake()
}

func (s *store) recoverLocked() {
	if s.failureLocked() == nil && s.healthy.Err() != nil {
		s.healthy, s.spoil = context.WithCancelCause(s.life)
	}
}

// forget drops the feeds of the informers of a Go type.
func (s *store) forget(object client.Object) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.feeds = slices.DeleteFunc(s.feeds, func(f *feed) bool { return f.goType == reflect.TypeOf(object) })
	s.recoverLocked()
}

// decodeError returns why an object that exists does not fit its Go type, or nil.
func (s *store) decodeError(object client.Object, key client.ObjectKey) (err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, f := range s.feeds {
		if f.tolerant != nil && f.goType == reflect.TypeOf(object) {
			err = cmp.Or(err, f.tolerant.DecodeError(key.Namespace, key.Name), f.tolerant.DecodeError("", key.Name))
		}
	}
	return err
}
