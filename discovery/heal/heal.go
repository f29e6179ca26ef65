package heal

import (
	"cmp"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/transport"
)

const defaultCacheBytes = 128 << 20

// Options adjust [Transport]. The zero value uses the defaults.
type Options struct {
	// Logger gets each fault once, as a [diag.Warning] under the key "warning". By default nothing is logged.
	Logger *slog.Logger
	// GroupTimeout and ClusterTimeout are how long the server may send nothing in a request for one v3 document
	// (default 5s) and for /openapi/v2 (default 20s). A response whose data keeps arriving may take four times as long
	// in total.
	GroupTimeout, ClusterTimeout time.Duration
	Limits                       diag.Limits
	// CacheBytes limits the memory for the cached checks and repairs. The default is 128 MiB. A damaged document takes
	// up to twice its size, and a valid document takes almost nothing.
	CacheBytes int

	_ struct{}
}

// Transport returns a wrapper for rest.Config's Wrap method.
// All clients that are made with one wrapper share its cache.
func Transport(options Options) func(http.RoundTripper) http.RoundTripper {
	options.Limits = options.Limits.WithDefaults()
	common := &shared{
		options:   options,
		reader:    transport.NewReader(options.Limits.Bytes),
		cache:     newCache(cmp.Or(max(options.CacheBytes, 0), defaultCacheBytes)),
		downloads: &downloads{first: map[cacheKey]*download{}},
		faults:    newFaultLog(options.Logger),
	}
	return func(next http.RoundTripper) http.RoundTripper {
		return &healer{shared: common, next: next}
	}
}

// shared is what the transports of one wrapper have in common.
type shared struct {
	options   Options
	reader    *transport.Reader
	cache     *cache
	faults    *faultLog
	downloads *downloads
	isOld     sync.Map // a server's address → whether it ignores sendInitialEvents
}

type healer struct {
	*shared
	next http.RoundTripper
}

// WrappedRoundTripper lets client-go reach the transport beneath, to close idle connections.
func (h *healer) WrappedRoundTripper() http.RoundTripper {
	return h.next
}

func (h *healer) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet {
		return h.next.RoundTrip(request)
	}
	if document, ok := documentOf(request); ok {
		return h.serveDocument(document)
	}
	if prefix, ok := watchListPrefix(request); ok && h.ignoresWatchList(request, prefix) {
		return refuseWatchList(request), nil
	}
	return h.next.RoundTrip(request)
}
