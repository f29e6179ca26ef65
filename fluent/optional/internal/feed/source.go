package feed

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/kubefluent/kubefluent/internal/cause"
	"github.com/kubefluent/kubefluent/internal/skew"
)

// Source lists and watches what one informer holds.
//
// controller-runtime works out an informer's namespace and selectors from a dozen
// options, and keeps them inside its ListerWatcher. So a Source calls that ListerWatcher,
// and meets its request again in the transport that [Tap] has added. There it
// learns the scope, and takes the response if it decodes the objects itself.
// If a NewCache function has replaced the HTTP client, the ListerWatcher's own result is used.
type Source struct {
	stock toolscache.ListerWatcherWithContext
	// decoder is nil where the stock one is better: for built-in kinds and for metadata, which come as protobuf.
	decoder *decoder
	scope   atomic.Pointer[Scope]
}

// NewSource wraps the ListerWatcher that controller-runtime has made for objects like example.
func NewSource(stock toolscache.ListerWatcher, kind schema.GroupVersionKind, example runtime.Object) *Source {
	s := &Source{stock: toolscache.ToListerWatcherWithContext(stock)}
	if _, isMetadata := example.(*metav1.PartialObjectMetadata); !isMetadata && !skew.IsBuiltIn(kind.Group) {
		s.decoder = newDecoder(kind, example)
	}
	return s
}

// Scope is the namespaces that a source lists.
type Scope struct {
	// Namespace is "" for all namespaces, apart from those that the field selector leaves out.
	Namespace string
	fields    fields.Requirements
}

// Scope returns nil until the source has sent a request, and for ever if its HTTP client has no [Tap].
func (s *Source) Scope() *Scope {
	return s.scope.Load()
}

// Covers reports whether a read in a namespace, or in all for "", may need this scope. An unknown scope covers all.
func (s *Scope) Covers(namespace string) bool {
	if s == nil || namespace == "" {
		return true
	}
	for _, r := range s.fields {
		if r.Field == "metadata.namespace" && r.Operator == selection.NotEquals && r.Value == namespace {
			return false
		}
	}
	return s.Namespace == "" || s.Namespace == namespace
}

func scopeOf(address *url.URL) *Scope {
	scope := &Scope{}
	if segments := strings.Split(address.Path, "/"); len(segments) > 3 && segments[len(segments)-3] == "namespaces" {
		scope.Namespace = segments[len(segments)-2]
	}
	if selector, err := fields.ParseSelector(address.Query().Get("fieldSelector")); err == nil {
		scope.fields = selector.Requirements()
	}
	return scope
}

// narrowing changes the query of a request, after controller-runtime has set the cache's selectors in it.
type narrowing func(url.Values)

func (s *Source) list(ctx context.Context, options metav1.ListOptions, narrow narrowing) (runtime.Object, error) {
	c := &call{ctx: ctx, source: s, narrow: narrow}
	list, err := s.stock.ListWithContext(context.WithValue(ctx, callKey{}, c), options)
	if c.body == nil {
		return list, err
	}
	defer c.body.Close()
	body, err := readInPieces(c.body)
	if err != nil {
		return nil, err
	}
	return s.decoder.list(body)
}

// readInPieces reads a response to its end, because the server ends one that is read too slowly.
// Unlike one growing buffer, pieces are never copied, and the reader lets go of each piece that it has passed.
func readInPieces(body io.Reader) (io.Reader, error) {
	var read pieces
	_, err := io.Copy(&read, body)
	return &read.Buffers, err
}

type pieces struct{ net.Buffers }

func (p *pieces) Write(piece []byte) (int, error) {
	p.Buffers = append(p.Buffers, bytes.Clone(piece))
	return len(piece), nil
}

func (s *Source) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	c := &call{ctx: ctx, source: s}
	events, err := s.stock.WatchWithContext(context.WithValue(ctx, callKey{}, c), options)
	if c.body == nil {
		return events, err
	}
	if err == nil {
		events.Stop()
	}
	reporter := apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, string(brokenStream))
	return watch.NewStreamWatcher(s.decoder.events(c.body), reporter), nil
}

// brokenStream is the cause that client-go gives when it cannot read a watch any further.
const brokenStream metav1.CauseType = "ClientWatchDecoding"

// call is one list or watch of a source, on its way through controller-runtime's ListerWatcher.
type call struct {
	ctx    context.Context
	source *Source
	narrow narrowing
	// body is that of a successful response, if the source decodes it.
	body io.ReadCloser
}

type callKey struct{}

// Tap returns a copy of an HTTP client for a cache whose informers are this package's. Other requests pass unchanged.
func Tap(client *http.Client) *http.Client {
	tapped := *client
	tapped.Transport = tap{cmp.Or(client.Transport, http.DefaultTransport)}
	return &tapped
}

type tap struct {
	next http.RoundTripper
}

func (t tap) RoundTrip(request *http.Request) (*http.Response, error) {
	c, ok := request.Context().Value(callKey{}).(*call)
	if !ok {
		return t.next.RoundTrip(request)
	}
	c.source.scope.CompareAndSwap(nil, scopeOf(request.URL))
	takesBody := c.source.decoder != nil
	if takesBody {
		request = request.Clone(c.ctx) // the request's own context may end when the ListerWatcher returns
		request.Header.Set("Accept", runtime.ContentTypeJSON)
	} else {
		request = request.Clone(request.Context())
	}
	if c.narrow != nil {
		query := request.URL.Query()
		c.narrow(query)
		request.URL.RawQuery = query.Encode()
	}
	response, err := t.next.RoundTrip(request)
	switch {
	case err != nil:
		return nil, err
	case response.StatusCode == http.StatusOK && takesBody:
		c.body, response.Body = response.Body, http.NoBody
	case response.StatusCode == http.StatusTooManyRequests:
		return response, stopRetriesOfConversion(response)
	}
	return response, nil
}

// stopRetriesOfConversion keeps client-go from hiding a broken conversion webhook behind ten retries of 30 seconds.
func stopRetriesOfConversion(response *http.Response) error {
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, 1<<16))
	if cause.MentionsConversion(string(body)) {
		response.Header.Del("Retry-After")
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return err
}

// WrappedRoundTripper lets client-go reach the transport beneath.
func (t tap) WrappedRoundTripper() http.RoundTripper {
	return t.next
}
