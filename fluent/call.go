package fluent

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/internal/pathtemplate"
	"github.com/kubefluent/kubefluent/internal/transport"
)

const (
	// defaultTimeout is a little over the API server's own, so that its response comes first.
	defaultTimeout = 70 * time.Second
	mediaJSON      = "application/json"
)

// call is one request.
type call struct {
	settings
	method      string
	path        string // escaped
	contentType string
	body        []byte
	// isList is set if the response is a list, and not one object or a stream of them.
	isList bool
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

// do sends a call, and reads the whole response.
func (c *Client) do(ctx context.Context, r call) ([]byte, error) {
	if _, hasDeadline := ctx.Deadline(); !hasDeadline && c.conn != nil && c.conn.Config.Timeout <= 0 {
		var cancel context.CancelFunc
		ctx, cancel = transport.WithDeadline(ctx, defaultTimeout)
		defer cancel()
	}
	request, err := c.admit(ctx, r)
	if err != nil {
		return nil, err
	}
	response, body, err := c.conn.Do(ctx, request) //nolint:bodyclose // Do closes it
	if response != nil {
		c.logWarnings(ctx, r, response)
	}
	switch {
	case response != nil && !transport.Succeeded(response.StatusCode): // the status alone still makes an error
		return nil, c.explainStatus(ctx, r, transport.StatusError(response, body))
	case err != nil:
		return nil, c.explainBreak(r, err)
	}
	return body, nil
}

// open sends a call, and returns a successful response for the caller to read and close.
func (c *Client) open(ctx context.Context, r call) (*http.Response, error) {
	request, err := c.admit(ctx, r)
	if err != nil {
		return nil, err
	}
	response, err := c.conn.Open(ctx, request)
	if err != nil {
		return nil, c.explainBreak(r, err)
	}
	if c.logWarnings(ctx, r, response); transport.Succeeded(response.StatusCode) {
		return response, nil
	}
	ctx, cancel := transport.WithDeadline(ctx, defaultTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = response.Body.Close() })()
	body, _ := c.conn.ReadAll(ctx, response) // the status alone still makes an error
	return nil, c.explainStatus(ctx, r, transport.StatusError(response, body))
}

// admit waits for the rate limiter, and returns the request to send.
func (c *Client) admit(ctx context.Context, r call) (transport.Request, error) {
	if c.conn == nil {
		return transport.Request{}, errOffline
	}
	request := r.request()
	if c.conn.Throttle != nil {
		start := time.Now()
		if err := c.conn.Throttle.Wait(ctx); err != nil {
			return request, fmt.Errorf("waiting for the client's rate limiter: %w", err)
		}
		c.conn.MeasureThrottling(ctx, request, time.Since(start))
	}
	return request, nil
}

func (r call) request() transport.Request {
	header := r.header.Clone()
	switch {
	case header.Get("Accept") != "":
	case r.metadataOnly && r.isList:
		header.Set("Accept", mediaJSON+";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,"+mediaJSON)
	case r.metadataOnly:
		header.Set("Accept", mediaJSON+";as=PartialObjectMetadata;g=meta.k8s.io;v=v1,"+mediaJSON)
	default:
		header.Set("Accept", mediaJSON+", */*")
	}
	if r.body != nil && header.Get("Content-Type") == "" {
		header.Set("Content-Type", r.contentType)
	}
	body := r.body
	if r.method == http.MethodDelete && body != nil && r.query.Has("dryRun") {
		body = withDryRun(body, r.query["dryRun"])
	}
	if strings.HasPrefix(header.Get("Content-Type"), string(types.ApplyYAMLPatchType)) {
		body = escapeForYAML(body)
	}
	request := transport.Request{
		Method:   r.method,
		Path:     r.path,
		Query:    r.query,
		Header:   header,
		Body:     body,
		Once:     r.once,
		Timeouts: transport.Timeouts{Silence: r.idle},
	}
	if r.onWarning != nil {
		request.OnWarning = func(message string) { r.onWarning(r.warning(diag.ServerWarning, message)) }
	}
	return request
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
		list.Children = append(list.Children, jsontree.NewString(stage))
	}
	return options.Append(nil)
}

func (r call) warning(code diag.Code, message string) diag.Warning {
	return diag.Warning{
		Code: code, Action: diag.Kept, Subject: r.method + " " + r.path, Source: r.path,
		APIService: pathtemplate.APIService(r.path), Message: message, Remedy: code.Remedy(),
	}
}

func (c *Client) warn(ctx context.Context, r call, code diag.Code, message string) {
	if r.onWarning != nil {
		r.onWarning(r.warning(code, message))
		return
	}
	c.logger.WarnContext(ctx, "warning from a call", "warning", r.warning(code, message))
}

// logWarnings logs the server's warnings, unless the caller has said where they go.
func (c *Client) logWarnings(ctx context.Context, r call, response *http.Response) {
	if r.onWarning == nil && !c.conn.HasWarningHandler() {
		for _, message := range transport.Warnings(response) {
			c.warn(ctx, r, diag.ServerWarning, message)
		}
	}
}
