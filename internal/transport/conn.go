// Package transport sends requests to one API server.
//
// Authentication, TLS and proxies are client-go's. The request loop is not,
// because rest.Request follows a redirect to another host with the token,
// repeats a write after a 5xx, reads a body of any size, and hides the
// headers that revalidation needs.
package transport

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"k8s.io/client-go/rest"
)

const maxRedirects = 5

// Conn is the way to one API server. It is safe for concurrent use.
type Conn struct {
	Client *http.Client
	*Reader

	base *url.URL
}

// New returns a Conn. It uses client, if there is one, in place of the one that config describes, and changes neither.
func New(config *rest.Config, client *http.Client, maxBytes int) (*Conn, error) {
	if config == nil {
		return nil, errors.New("there is no cluster to talk to: the rest.Config is nil")
	}
	config = CopyConfig(config)
	if config.UserAgent == "" {
		config.UserAgent = rest.DefaultKubernetesUserAgent()
	}
	base, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, fmt.Errorf("the server's address is unusable: %w", err)
	}
	base.Path, base.RawPath = strings.TrimSuffix(base.Path, "/"), strings.TrimSuffix(base.RawPath, "/")
	if client == nil {
		if client, err = rest.HTTPClientFor(config); err != nil {
			return nil, fmt.Errorf("the client configuration is unusable: %w", err)
		}
	}
	// A copy, with no overall timeout: that would cut watches short.
	c := &Conn{Client: &http.Client{Transport: client.Transport, Jar: client.Jar}, Reader: NewReader(maxBytes), base: base}
	c.Client.CheckRedirect = c.checkRedirect
	return c, nil
}

// checkRedirect keeps credentials on the configured server, which behind a
// gateway includes the path, and keeps a write from turning into a GET.
func (c *Conn) checkRedirect(next *http.Request, via []*http.Request) error {
	if via[0].Method != http.MethodGet || len(via) > maxRedirects || next.URL.Scheme != c.base.Scheme ||
		next.URL.Host != c.base.Host || !strings.HasPrefix(next.URL.Path, c.base.Path+"/") {
		return http.ErrUseLastResponse
	}
	return nil
}

// Prefix returns the path under which the server stands, or "".
func (c *Conn) Prefix() string {
	return c.base.EscapedPath()
}

// Address returns the URL of a path, with nothing secret in it.
func (c *Conn) Address(path string) string {
	return c.base.Scheme + "://" + c.base.Host + c.Prefix() + path
}

// Request is one call.
type Request struct {
	Method string
	Path   string // escaped, and without the prefix
	Query  url.Values
	Header http.Header
	Body   []byte
	// Silence is how long the server may send nothing, before the headers or within the body. Zero is no limit.
	Silence time.Duration
}

// Open sends a request, and repeats it only when that is safe. Any status is a
// response, not an error. The caller closes the body.
func (c *Conn) Open(ctx context.Context, r Request) (*http.Response, error) {
	for attempt := 0; ; attempt++ {
		response, err := c.send(ctx, r)
		pause, again := retryAfter(ctx, r.Method, response, err, attempt)
		if !again {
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
		request.Header = r.Header
	}
	response, err := Guard(request, r.Silence, c.Client.Do)
	if wrapped := (*url.Error)(nil); errors.As(err, &wrapped) {
		err = wrapped.Err // callers name the request themselves
	}
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx) // HTTP/2 would not say which deadline it was
	}
	return response, err
}

// Sleep waits, unless the context ends first.
func Sleep(ctx context.Context, pause time.Duration) error {
	timer := time.NewTimer(pause)
	defer timer.Stop()
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-timer.C:
		return nil
	}
}

// CopyConfig is rest.CopyConfig, which on its own writes to the original's ExecProvider.
func CopyConfig(config *rest.Config) *rest.Config {
	shallow := *config
	shallow.ExecProvider = config.ExecProvider.DeepCopy()
	return rest.CopyConfig(&shallow)
}
