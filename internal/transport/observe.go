package transport

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	clientmetrics "k8s.io/client-go/tools/metrics"

	"github.com/kubefluent/kubefluent/internal/pathtemplate"
	"github.com/kubefluent/kubefluent/internal/text"
)

// warningCode is the only code that Kubernetes puts in a Warning header.
const warningCode = 299

// report tells client-go's metrics about one attempt, and passes on the server's warnings.
func (c *Conn) report(ctx context.Context, r Request, response *http.Response, attempt int) {
	code, warnings := "<error>", []string(nil)
	if response != nil {
		code, warnings = strconv.Itoa(response.StatusCode), Warnings(response)
	}
	if attempt > 0 {
		clientmetrics.RequestRetry.IncrementRetry(ctx, code, r.Method, c.base.Host)
	}
	if warnings != nil && r.OnWarning == nil && !c.HasWarningHandler() {
		c.replay(ctx, r.Method, response.StatusCode, warnings)
		return // that has counted it
	}
	clientmetrics.RequestResult.Increment(ctx, code, r.Method, c.base.Host)
	for _, message := range warnings {
		switch {
		case r.OnWarning != nil:
			r.OnWarning(message)
		case c.Config.WarningHandlerWithContext != nil:
			c.Config.WarningHandlerWithContext.HandleWarningHeaderWithContext(ctx, warningCode, "-", text.Line(message))
		default:
			c.Config.WarningHandler.HandleWarningHeader(warningCode, "-", text.Line(message))
		}
	}
}

// HasWarningHandler reports whether the rest.Config has a handler of its own.
func (c *Conn) HasWarningHandler() bool {
	return c.Config.WarningHandlerWithContext != nil || c.Config.WarningHandler != nil
}

// Warnings returns the messages in a response's Warning headers.
func Warnings(response *http.Response) (messages []string) {
	headers, _ := utilnet.ParseWarningHeaders(response.Header["Warning"]) // a malformed one says nothing
	for _, header := range headers {
		if header.Code == warningCode {
			messages = append(messages, header.Text)
		}
	}
	return messages
}

// replay shows a response's status and warnings to a rest.Request, with no network.
// Nothing else can reach the handler that rest.SetDefaultWarningHandler sets.
func (c *Conn) replay(ctx context.Context, method string, status int, warnings []string) {
	response := replayed{StatusCode: status, Header: http.Header{}, Body: http.NoBody}
	for _, message := range warnings {
		if header, err := utilnet.NewWarningHeader(warningCode, "-", text.Line(message)); err == nil {
			response.Header.Add("Warning", header)
		}
	}
	codecs := serializer.NewCodecFactory(runtime.NewScheme()).WithoutConversion()
	content := rest.ClientContentConfig{Negotiator: runtime.NewClientNegotiator(codecs, schema.GroupVersion{})}
	_, _ = rest.NewRequestWithClient(c.base, "", content, &http.Client{Transport: &response}).
		Verb(method).
		MaxRetries(0).
		Stream(ctx)
}

type replayed http.Response

func (r *replayed) RoundTrip(*http.Request) (*http.Response, error) {
	return (*http.Response)(r), nil
}

// measure tells client-go's metrics about a whole call that is not a stream.
func (c *Conn) measure(ctx context.Context, r Request, received int, took time.Duration) {
	clientmetrics.RequestLatency.Observe(ctx, r.Method, c.template(r.Path), took)
	clientmetrics.RequestSize.Observe(ctx, r.Method, c.base.Host, float64(len(r.Body)))
	clientmetrics.ResponseSize.Observe(ctx, r.Method, c.base.Host, float64(received))
}

// MeasureThrottling tells client-go's metrics how long a call waited for the rate limiter.
func (c *Conn) MeasureThrottling(ctx context.Context, r Request, waited time.Duration) {
	clientmetrics.RateLimiterLatency.Observe(ctx, r.Method, c.template(r.Path), waited)
}

// template leaves the names out of a path, so that a metric has few labels.
func (c *Conn) template(path string) url.URL {
	template := url.URL{Scheme: c.base.Scheme, Host: c.base.Host, Path: "/{prefix}"}
	group, version, rest := pathtemplate.GroupVersion(path)
	if version == "" {
		return template
	}
	segments := strings.Split(rest, "/")
	template.Path = pathtemplate.Root(group, version)
	if len(segments) > 2 && segments[0] == "namespaces" {
		template.Path, segments = template.Path+"/namespaces/{namespace}", segments[2:]
	}
	if len(segments) > 1 {
		segments[1] = "{name}"
	}
	template.Path = strings.TrimSuffix(template.Path+"/"+strings.Join(segments[:min(len(segments), 3)], "/"), "/")
	return template
}
