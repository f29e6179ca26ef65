package discovery

import (
	"log/slog"
	"net/http"
	"time"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/setup"
	"github.com/kubefluent/kubefluent/openapi"
)

// Option adjusts [Load], and fluent.New.
type Option func(*setup.Options)

// WithLogger logs each warning once, when it first appears. By default nothing is logged.
func WithLogger(logger *slog.Logger) Option {
	return func(o *setup.Options) { o.Logger = logger }
}

// WithHTTPClient sends requests through a client's transport, which must carry
// the credentials. The client's timeout and redirect policy are not used.
func WithHTTPClient(client *http.Client) Option {
	return func(o *setup.Options) { o.HTTPClient = client }
}

// WithLimits bounds what one response may cost.
func WithLimits(limits diag.Limits) Option {
	return func(o *setup.Options) { o.Limits = limits }
}

// WithGroupTimeout sets how long the server may be silent when asked about one
// group-version. The default is 5s. An answer that keeps coming may take four times as long.
func WithGroupTimeout(silence time.Duration) Option {
	return func(o *setup.Options) { o.GroupTimeout = silence }
}

// WithClusterTimeout is [WithGroupTimeout] for what covers the whole cluster:
// /api, /apis and /openapi/v2. The default is 20s.
func WithClusterTimeout(silence time.Duration) Option {
	return func(o *setup.Options) { o.ClusterTimeout = silence }
}

// OnDemand loads only discovery at the start, and a group-version's document
// when its schemas are first needed. It is the quickest and smallest mode. The
// tree then holds the paths that discovery implies, and no others.
func OnDemand() Option {
	return func(o *setup.Options) { o.OnDemand = true }
}

// Strict makes the first load fail, with a [*diag.StrictError], on a warning
// with one of the codes, or on any if none is given. It checks every schema,
// and so overrides [OnDemand].
func Strict(codes ...diag.Code) Option {
	return func(o *setup.Options) { o.Strict, o.StrictCodes = true, codes }
}

// WithCache keeps responses under a folder, and asks the server only whether
// they have changed. Servers and processes can share the folder, which is kept
// below maxBytes, or 512 MiB if that is zero.
func WithCache(dir string, maxBytes int64) Option {
	return func(o *setup.Options) { o.CacheDir, o.CacheBytes = dir, maxBytes }
}

// FromDocument takes the whole description from a document, and asks the
// server for none. The rest.Config may then be nil, if no calls will be made.
func FromDocument(doc *openapi.Document) Option {
	return func(o *setup.Options) { o.Document = doc }
}
