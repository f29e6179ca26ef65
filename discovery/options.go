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

// WithHTTPClient sends requests through a client's transport, which must add the credentials. The client's timeout and
// redirect policy are not used. Package remote ignores this option, because exec and port-forward need their own
// connections, which they make from the rest.Config.
func WithHTTPClient(client *http.Client) Option {
	return func(o *options) { o.httpClient = client }
}

// WithLimits sets the limits on each response.
func WithLimits(limits diag.Limits) Option {
	return func(o *options) { o.limits = limits }
}

// WithGroupTimeout sets how long the server may send nothing in a request for one group-version. The default is 5s. A
// response whose data keeps arriving may take four times as long in total.
func WithGroupTimeout(silence time.Duration) Option {
	return func(o *options) { o.groupTimeouts = transport.ForDescription(silence, transport.GroupSilence) }
}

// WithClusterTimeout is like [WithGroupTimeout], for the requests that cover the whole cluster: /api, /apis and
// /openapi/v2. The default is 20s.
func WithClusterTimeout(silence time.Duration) Option {
	return func(o *options) { o.clusterTimeouts = transport.ForDescription(silence, transport.ClusterSilence) }
}

// OnDemand loads only discovery at the start, and fetches a group-version's document when its schemas are first
// needed. This mode starts fastest and uses the least memory. The tree then lists only the paths that follow from
// discovery. A call to any other path first fetches the document for that path.
func OnDemand() Option {
	return func(o *options) { o.onDemand = true }
}

// Strict makes the first load fail with a [*diag.StrictError] if it has a warning with one of the codes. With no
// codes, any warning fails the load. Strict checks every schema, so it overrides [OnDemand].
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
