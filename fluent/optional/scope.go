package optional

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/kubefluent/kubefluent/fluent"
)

// scope is which objects one informer lists.
//
// controller-runtime works it out from a dozen options, and from whatever a
// NewCache function adds, and keeps it inside the informer's ListerWatcher. So
// that is asked to list, and the request is read before it is sent.
type scope struct {
	namespace, labels, fields string
}

func (s scope) within(objects fluent.Resource[unstructured.Unstructured]) fluent.Resource[unstructured.Unstructured] {
	if s.namespace == "" {
		return objects.AllNamespaces()
	}
	return objects.Namespace(s.namespace)
}

// scopeQuestion is the key of a context's value, a func(*url.URL), that takes a request in place of the server.
type scopeQuestion struct{}

func scopeOf(source toolscache.ListerWatcher) (s scope, ok bool) {
	ctx := context.WithValue(context.Background(), scopeQuestion{}, func(u *url.URL) {
		s, ok = scope{labels: u.Query().Get("labelSelector"), fields: u.Query().Get("fieldSelector")}, true
		if segments := strings.Split(u.Path, "/"); len(segments) > 3 && segments[len(segments)-3] == "namespaces" {
			s.namespace = segments[len(segments)-2]
		}
	})
	_, _ = toolscache.ToListerWithContext(source).ListWithContext(ctx, metav1.ListOptions{}) // the response is empty
	return s, ok
}

// findScopes returns those of the informers that the kind would have. It asks the server nothing.
func (k *kind) findScopes(ctx context.Context) (scopes []scope, _ error) {
	options := k.cache.options
	options.ByObject = k.byObject
	options.NewInformer = func(source toolscache.ListerWatcher, example runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
		if s, ok := scopeOf(source); ok {
			scopes = append(scopes, s)
		}
		return toolscache.NewSharedIndexInformer(noObjects{}, example, resync, indexers)
	}
	trial, err := k.cache.newCache(k.cache.config, options)
	if err != nil {
		return nil, err
	}
	example := &unstructured.Unstructured{}
	example.SetGroupVersionKind(k.gvk)
	informer, err := trial.GetInformer(ctx, example, cache.BlockUntilSynced(false))
	if err != nil {
		return nil, err
	}
	// The informer must sync: for one of several namespaces, controller-runtime keeps a goroutine until then.
	ctx, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() { _ = trial.Start(ctx) })
	err = wait.PollUntilContextCancel(
		ctx,
		time.Millisecond,
		true,
		func(context.Context) (bool, error) { return informer.HasSynced(), nil },
	)
	if err != nil {
		return nil, err
	}
	return scopes, nil
}

type noObjects struct{}

func (noObjects) List(metav1.ListOptions) (runtime.Object, error)   { return &metav1.List{}, nil }
func (noObjects) Watch(metav1.ListOptions) (watch.Interface, error) { return watch.NewFake(), nil }
func (noObjects) IsWatchListSemanticsUnSupported() bool             { return true }

// withScopeQuestions returns a client that answers those itself, and sends all other requests.
func withScopeQuestions(sender *http.Client) *http.Client {
	asking := *sender
	asking.Transport = scopeTransport{cmp.Or(sender.Transport, http.DefaultTransport)}
	return &asking
}

type scopeTransport struct {
	next http.RoundTripper
}

func (t scopeTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	read, isQuestion := r.Context().Value(scopeQuestion{}).(func(*url.URL))
	if !isQuestion {
		return t.next.RoundTrip(r)
	}
	read(r.URL)
	return &http.Response{StatusCode: http.StatusNoContent, Body: http.NoBody, Request: r}, nil
}

// WrappedRoundTripper lets client-go reach the transport beneath.
func (t scopeTransport) WrappedRoundTripper() http.RoundTripper {
	return t.next
}
