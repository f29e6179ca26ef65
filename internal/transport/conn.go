// Package transport sends requests to one API server.
//
// Authentication, TLS, proxies, metrics and warning handlers are client-go's.
// The request loop is ours, because rest.Request reads a body of any size and
// hides the headers that revalidation needs.
package transport

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"
)

const maxRedirects = 5

var errNoConfig = errors.New("there is no cluster to talk to: the rest.Config is nil")

// Conn is the way to one API server. It is safe for concurrent use.
type Conn struct {
	// Config is a copy of the caller's. Do not change it.
	Config *rest.Config
	// Throttle is the rate limit that Config asks for, or nil. It is for calls on objects, and not for loading.
	Throttle flowcontrol.RateLimiter
	*Reader

	client *http.Client
	base   *url.URL
}

// New returns a Conn. It uses client, if there is one, in place of the one that config describes, and changes neither.
func New(config *rest.Config, client *http.Client, maxBytes int) (*Conn, error) {
	if config == nil {
		return nil, errNoConfig
	}
	c := &Conn{Config: CopyConfig(config), Reader: NewReader(maxBytes), Throttle: config.RateLimiter}
	if c.Throttle == nil && config.QPS > 0 {
		c.Throttle = flowcontrol.NewTokenBucketRateLimiter(config.QPS, cmp.Or(config.Burst, rest.DefaultBurst))
	}
	base, _, err := rest.DefaultServerUrlFor(c.Config)
	if err != nil {
		return nil, fmt.Errorf("the server's address is unusable: %w", err)
	}
	base.Path, base.RawPath = strings.TrimSuffix(base.Path, "/"), strings.TrimSuffix(base.RawPath, "/")
	if client == nil {
		named := CopyConfig(config)
		named.UserAgent = cmp.Or(named.UserAgent, rest.DefaultKubernetesUserAgent())
		if client, err = rest.HTTPClientFor(named); err != nil {
			return nil, fmt.Errorf("the client configuration is unusable: %w", err)
		}
	}
	// A copy, with no overall timeout: that would cut watches short.
	c.base, c.client = base, &http.Client{Transport: client.Transport, Jar: client.Jar, CheckRedirect: c.checkRedirect}
	return c, nil
}

// checkRedirect keeps credentials on the configured server, which behind a
// gateway includes the path, and keeps a write from turning into a GET.
func (c *Conn) checkRedirect(next *http.Request, via []*http.Request) error {
	if slices.Contains(strings.Split(next.URL.Path, "/"), "..") { // net/http leaves escaped dots in the path
		return http.ErrUseLastResponse
	}
	if via[0].Method != http.MethodGet || len(via) > maxRedirects || next.URL.Scheme != c.base.Scheme ||
		next.URL.Host != c.base.Host || !strings.HasPrefix(next.URL.Path, c.base.Path+"/") {
		return http.ErrUseLastResponse
	}
	return nil
}

// Address returns the URL of a path, with nothing secret in it.
func (c *Conn) Address(path string) string {
	return c.base.Scheme + "://" + c.base.Host + c.base.EscapedPath() + path
}

// Request is one call.
type Request struct {
	Method string
	Path   string // escaped, and without a gateway's prefix
	Query  url.Values
	Header http.Header
	Body   []byte
	Timeouts
	// Once turns retries off.
	Once bool
	// OnWarning, if set, takes the server's warnings in place of client-go's handler.
	OnWarning func(message string)
}

// Do sends a request, and reads the whole response within the rest.Config's timeout.
// Any status is a response, not an error. If only the body failed, there is a response beside the error.
func (c *Conn) Do(ctx context.Context, r Request) (*http.Response, []byte, error) {
	if limit := c.Config.Timeout; limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = WithDeadline(ctx, limit)
		defer cancel()
		query := url.Values{"timeout": {limit.String()}} // so that the server stops working on it too
		maps.Copy(query, r.Query)
		r.Query = query
	}
	var body []byte
	defer func(start time.Time) { c.measure(ctx, r, len(body), time.Since(start)) }(time.Now())
	response, err := c.Open(ctx, r)
	if err != nil {
		return nil, nil, err
	}
	body, err = c.ReadAll(ctx, response)
	return response, body, err
}

// Open sends a request, and repeats it only when that is safe. Any status is a
// response, not an error. The caller closes the body.
func (c *Conn) Open(ctx context.Context, r Request) (*http.Response, error) {
	var paused time.Duration
	pauses := wait.Backoff{Duration: firstPause, Factor: 2, Steps: maxBusyRetries}
	for attempt := 0; ; attempt++ {
		response, err := c.send(ctx, r)
		c.report(ctx, r, response, attempt)
		pause, again := retryAfter(ctx, r.Method, response, err, attempt, pauses.Step())
		if paused += pause; !again || r.Once || r.Total > 0 && paused > r.Total {
			return response, err
		}
		if response != nil {
			_ = response.Body.Close()
		}
		if err := Sleep(ctx, pause); err != nil {
			return nil, err
		}
	}
}

func (c *Conn) send(ctx context.Context, r Request) (*http.Response, error) {
	address := c.Address(r.Path)
	if len(r.Query) > 0 {
		address += "?" + r.Query.Encode()
	}
	var body io.Reader
	if r.Body != nil {
		body = bytes.NewReader(r.Body)
	}
	request, err := http.NewRequestWithContext(ctx, r.Method, address, body)
	if err != nil {
		return nil, err
	}
	request.URL.User = c.base.User
	if r.Header != nil {
		request.Header = r.Header.Clone() // a credential plugin writes its token there, and a retry must not reuse it
	}
	r.AfterSignIn = c.Config.ExecProvider != nil || c.Config.AuthProvider != nil
	response, err := r.Guard(request, c.client.Do)
	if wrapped := (*url.Error)(nil); errors.As(err, &wrapped) {
		err = wrapped.Err // callers name the request themselves
	}
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx) // HTTP/2 would not say which deadline it was
	}
	return response, err
}

// CopyConfig is rest.CopyConfig, which on its own writes to the original's ExecProvider.
func CopyConfig(config *rest.Config) *rest.Config {
	shallow := *config
	shallow.ExecProvider = config.ExecProvider.DeepCopy()
	return rest.CopyConfig(&shallow)
}
