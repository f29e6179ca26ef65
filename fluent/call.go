package fluent

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/net"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/internal/pathtemplate"
	"github.com/kubefluent/kubefluent/internal/text"
	"github.com/kubefluent/kubefluent/internal/transport"
)

const (
	// defaultTimeout is a little over the API server's own, so that its answer comes first.
	defaultTimeout = 70 * time.Second
	mediaJSON      = "application/json"
	// deprecationCode is the only code that Kubernetes puts in a Warning header.
	deprecationCode = 299
)

// call is one request.
type call struct {
	settings
	method      string
	path        string // escaped
	contentType string
	body        []byte
}

// checkSegment refuses a name that would address something else, such as the whole collection.
func checkSegment(what, name string) error {
	if name == "" || name == "." || name == ".." || strings.Contains(name, "/") {
		return fmt.Errorf(`%q cannot be a %s: it must not be empty, "." or "..", or hold "/"`, name, what)
	}
	return nil
}

func appendSegments(path string, segments ...string) string {
	for _, segment := range segments {
		path += "/" + url.PathEscape(segment)
	}
	return path
}

// do sends a call, and reads the whole answer.
func (c *Client) do(ctx context.Context, r call) ([]byte, error) {
	if c.conn == nil {
		return nil, errOffline
	}
	limit := c.config.Timeout
	if _, hasDeadline := ctx.Deadline(); limit <= 0 && !hasDeadline {
		limit = defaultTimeout
	}
	if limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = transport.WithDeadline(ctx, limit)
		defer cancel()
	}
	response, err := c.open(ctx, r) //nolint:bodyclose // ReadAll closes it
	if err != nil {
		return nil, err
	}
	body, err := c.conn.ReadAll(ctx, response)
	if err != nil {
		return nil, c.explainBreak(r, err)
	}
	return body, nil
}

// open sends a call, and returns a successful response for the caller to read and close.
func (c *Client) open(ctx context.Context, r call) (*http.Response, error) {
	if c.conn == nil {
		return nil, errOffline
	}
	if c.throttle != nil {
		if err := c.throttle.Wait(ctx); err != nil {
			return nil, fmt.Errorf("waiting for the client's rate limiter: %w", err)
		}
	}
	response, err := c.conn.Open(ctx, r.request())
	if err != nil {
		return nil, c.explainBreak(r, err)
	}
	warnings, _ := net.ParseWarningHeaders(response.Header["Warning"]) // a malformed one says nothing
	for _, warning := range warnings {
		if warning.Code == deprecationCode {
			c.warn(ctx, r, diag.ServerWarning, warning.Text)
		}
	}
	if transport.Succeeded(response.StatusCode) {
		return response, nil
	}
	ctx, cancel := transport.WithDeadline(ctx, defaultTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = response.Body.Close() })()
	body, _ := c.conn.ReadAll(ctx, response) // the status alone still makes an error
	return nil, c.explainStatus(r, transport.StatusError(response, body))
}

func (r call) request() transport.Request {
	header := r.header.Clone()
	if header.Get("Accept") == "" {
		header.Set("Accept", mediaJSON+", */*")
	}
	if r.body != nil && header.Get("Content-Type") == "" {
		header.Set("Content-Type", r.contentType)
	}
	body := r.body
	if r.method == http.MethodDelete && body != nil && r.query.Has("dryRun") {
		body = withDryRun(body, r.query["dryRun"])
	}
	return transport.Request{Method: r.method, Path: r.path, Query: r.query, Header: header, Body: body, Silence: r.idle}
}

// withDryRun repeats the option in a DELETE's body: a server that gets a body
// ignores the query, and would really delete. Without a body it reads the query.
func withDryRun(body []byte, stages []string) []byte {
	options := new(jsontree.Parser).Shallow(body)
	if !options.Is(jsontree.Object) {
		return nil
	}
	list := options.Set("dryRun", jsontree.NewArray())
	for _, stage := range stages {
		list.Kids = append(list.Kids, jsontree.NewString(stage))
	}
	return options.Append(nil)
}

func (c *Client) warn(ctx context.Context, r call, code diag.Code, message string) {
	w := diag.Warning{
		Code: code, Action: diag.Kept, Subject: r.method + " " + r.path, Source: r.path,
		APIService: pathtemplate.APIService(r.path), Message: message, Remedy: code.Remedy(),
	}
	switch {
	case r.onWarning != nil:
		r.onWarning(w)
	case code == diag.ServerWarning && c.config.WarningHandlerWithContext != nil:
		c.config.WarningHandlerWithContext.HandleWarningHeaderWithContext(ctx, deprecationCode, "-", text.Line(message))
	case code == diag.ServerWarning && c.config.WarningHandler != nil:
		c.config.WarningHandler.HandleWarningHeader(deprecationCode, "-", text.Line(message))
	default:
		c.logger.WarnContext(ctx, "warning from a call", "warning", w)
	}
}
