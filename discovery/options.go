package discovery

import (
	"cmp"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/transport"
	"github.com/kubefluent/kubefluent/openapi"
)

// Option adjusts [Load], and fluent.New.
type Option func(*options)

type options struct {
	logger                         *slog.Logger
	httpClient                     *http.Client
	limits                         diag.Limits
	groupTimeouts, clusterTimeouts transport.Timeouts
	onDemand, strict               bool
	strictCodes                    []diag.Code
	cacheDir                       string
	cacheBytes                     int64
	document                       *openapi.Document
}

// settle returns the defaults, as changed by the options.
func settle(chosen []Option) (o options) {
	for _, option := range slices.Concat([]Option{WithGroupTimeout(0), WithClusterTimeout(0)}, chosen) {
		option(&o)
	}
	o.logger, o.limits = cmp.Or(o.logger, slog.New(slog.DiscardHandler)), o.limits.WithDefaults()
	o.cacheBytes = cmp.Or(max(o.cacheBytes, 0), 512<<20)
	return o
}

// WithLogger logs each warning once, when it first appears, and each API that is available again. By default nothing is logged.
func WithLogger(logger *slog.Logger) Option {
	return func(o *options) { o.logger = logger }
}

// WithHTTPClient sends requests through a client's transport, which must carry
// the credentials. The client's timeout and redirect policy are not used.
// Package remote does not use it either: exec and port-forward take a connection over, and make their own from the rest.Config.
func WithHTTPClient(client *http.Client) Option {
	return func(o *options) { o.httpClient = client }
}

// WithLimits bounds what one response may cost.
func WithLimits(limits diag.Limits) Option {
	return func(o *options) { o.limits = limits }
}

// WithGroupTimeout sets how long the server may be silent when asked about one
// group-version. The default is 5s. A response that keeps coming may take four times as long.
func WithGroupTimeout(silence time.Duration) Option {
	return func(o *options) { o.groupTimeouts = transport.ForDescription(silence, transport.GroupSilence) }
}

// WithClusterTimeout is [WithGroupTimeout] for what covers the whole cluster:
// /api, /apis and /openapi/v2. The default is 20s.
func WithClusterTimeout(silence time.Duration) Option {
	return func(o *options) { o.clusterTimeouts = transport.ForDescription(silence, transport.ClusterSilence) }
}

// OnDemand loads only discovery at the start, and a group-version's document
// when its schemas are first needed. It is the quickest and smallest mode. The
// tree then lists the paths that discovery implies, and a call to any other fetches its document.
func OnDemand() Option {
	return func(o *options) { o.onDemand = true }
}

// Strict makes the first load fail, with a [*diag.StrictError], on a warning
// with one of the codes, or on any if none is given. It checks every schema,
// and so overrides [OnDemand].
func Strict(codes ...diag.Code) Option {
	return func(o *options) { o.strict, o.strictCodes = true, codes }
}

// WithCache keeps responses under a folder, and asks the server only whether
// they have changed. Servers and processes can share the folder, which is kept
// below maxBytes, or 512 MiB if that is zero.
func WithCache(dir string, maxBytes int64) Option {
	return func(o *options) { o.cacheDir, o.cacheBytes = dir, maxBytes }
}

// FromDocument takes the whole description from a document, and asks the
// server for none. The rest.Config may then be nil, if no calls will be made.
func FromDocument(doc *openapi.Document) Option {
	return func(o *options) { o.document = doc }
}
