// Package heal gives unmodified client-go code repaired OpenAPI documents.
//
// One line is enough:
//
//	config.Wrap(heal.Transport(heal.Options{}))
//
// After it, a client made from config survives an add-on whose document is
// damaged, cut short or hanging. The transport answers GETs for /openapi/v2 and
// for the documents under /openapi/v3, in JSON or protobuf as asked. It always
// fetches JSON, because one bad parameter stops a server from making protobuf.
//
// Every other request passes untouched. In particular it never hides an
// unavailable group from discovery: a garbage collector must know of it.
package heal

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/gnostic"
	"github.com/kubefluent/kubefluent/internal/pathtemplate"
	"github.com/kubefluent/kubefluent/internal/transport"
	"github.com/kubefluent/kubefluent/openapi"
)

// Options adjust [Transport]. The zero value is ready.
type Options struct {
	// Logger gets each fault once. By default nothing is logged.
	Logger *slog.Logger
	// GroupTimeout and ClusterTimeout are how long the server may be silent when
	// asked for one v3 document (default 5s) and for /openapi/v2 (default 20s).
	// An answer that keeps coming may take four times as long.
	GroupTimeout, ClusterTimeout time.Duration
	Limits                       diag.Limits

	_ struct{}
}

// Transport returns a wrapper for rest.Config's Wrap method.
//
// A v3 document that cannot be had is answered with an empty one, which costs
// only its own types. If /openapi/v2 cannot be had, that failure is passed on.
func Transport(options Options) func(http.RoundTripper) http.RoundTripper {
	chosen := options
	chosen.Logger, chosen.Limits = cmp.Or(options.Logger, slog.New(slog.DiscardHandler)), options.Limits.WithDefaults()
	reader, logged := transport.NewReader(chosen.Limits.Bytes), &sync.Map{}
	return func(next http.RoundTripper) http.RoundTripper {
		return &healer{next: next, options: chosen, reader: reader, logged: logged}
	}
}

type healer struct {
	next    http.RoundTripper
	options Options
	reader  *transport.Reader
	logged  *sync.Map
}

// WrappedRoundTripper lets client-go reach the transport beneath, to close idle connections.
func (h *healer) WrappedRoundTripper() http.RoundTripper {
	return h.next
}

var (
	documentPath = regexp.MustCompile(`^(.*?)(/openapi/(?:v2|v3/.+))$`)
	// What comes before may be a gateway's prefix, but not an API path such as a pod's proxy.
	apiPath = regexp.MustCompile(`/api/v1/(namespaces|nodes)(/|$)|/apis(/|$)`)
)

func (h *healer) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet || !strings.Contains(request.URL.Path, "/openapi/") {
		return h.next.RoundTrip(request)
	}
	match := documentPath.FindStringSubmatch(request.URL.Path)
	if match == nil || apiPath.MatchString(match[1]) {
		return h.next.RoundTrip(request)
	}
	path := match[2]
	doc, refusal, err := h.fetch(request, path)
	isV2, listed := path == "/openapi/v2", request.URL.Query().Has("hash")
	if refusal != nil {
		// An index lists what it cannot deliver; that is the add-on's fault, and any other refusal is not.
		if isV2 || refusal.StatusCode < http.StatusInternalServerError && (refusal.StatusCode != http.StatusNotFound || !listed) {
			return refusal, nil
		}
		err = fmt.Errorf("the server answered %d", refusal.StatusCode)
	}
	if err != nil && (isV2 || request.Context().Err() != nil) {
		return nil, err
	}
	if err != nil {
		h.log(request.Context(), unusable(path, err))
		return respond(request, []byte(emptyV3), false)
	}
	repaired, warnings := doc.Repair()
	h.log(request.Context(), warnings.Without(diag.NotConvertible)...)
	return respond(request, repaired, doc.Info().IsV2())
}

const emptyV3 = `{"openapi":"3.0.0","info":{"title":"unavailable","version":"unknown"},"paths":{},"components":{"schemas":{}}}`

// parseError is a document that arrived and is unusable.
type parseError struct{ error }

// fetch returns a document, or the response that refused it, or an error.
func (h *healer) fetch(original *http.Request, path string) (*openapi.Document, *http.Response, error) {
	timeouts := transport.ForDescription(h.options.GroupTimeout, transport.GroupSilence)
	if path == "/openapi/v2" {
		timeouts = transport.ForDescription(h.options.ClusterTimeout, transport.ClusterSilence)
	}
	ctx := original.Context()
	request := original.Clone(ctx)
	request.URL.RawQuery = "" // a stale hash would be redirected to a URL that lacks the gateway's prefix
	request.Header.Set("Accept", "application/json")
	request.Header.Del("Accept-Encoding") // so that the transport beneath decompresses
	request.Header.Del("If-None-Match")

	response, err := timeouts.Guard(request, h.next.RoundTrip)
	if err != nil {
		return nil, nil, err
	}
	body, err := h.reader.ReadAll(ctx, response)
	if err != nil {
		return nil, nil, err
	}
	if response.StatusCode != http.StatusOK {
		response.Body, response.Request = io.NopCloser(bytes.NewReader(body)), original
		return nil, response, nil
	}
	doc, err := openapi.Parse(body, openapi.WithSource(path), openapi.WithLimits(h.options.Limits))
	switch {
	case err != nil:
	case doc.Info().Partial:
		err = fmt.Errorf("the document breaks off, after %d bytes", len(body))
	case doc.Info().IsV2() != (path == "/openapi/v2"):
		err = fmt.Errorf("the document is of version %s", doc.Info().Format)
	}
	if err != nil {
		return nil, nil, parseError{fmt.Errorf("fetched, but the parse failed: %w", err)}
	}
	return doc, nil, nil
}

func unusable(path string, err error) diag.Warning {
	code := diag.FetchFailed
	if _, ok := err.(parseError); ok { //nolint:errorlint // ours, and never wrapped
		code = diag.ParseFailed
	}
	return diag.Warning{
		Code: code, Action: diag.Skipped, Subject: path, Source: path, APIService: pathtemplate.APIService(strings.TrimPrefix(path, "/openapi/v3")),
		Message: err.Error() + "; an empty document stands in", Remedy: diag.GroupUnavailable.Remedy(),
	}
}

func (h *healer) log(ctx context.Context, warnings ...diag.Warning) {
	for _, w := range warnings {
		if _, seen := h.logged.LoadOrStore([3]string{string(w.Code), w.Source, w.Pointer}, true); !seen {
			h.options.Logger.WarnContext(ctx, "fault in the cluster's API", "warning", w)
		}
	}
}

func respond(request *http.Request, body []byte, isV2 bool) (*http.Response, error) {
	contentType := "application/json"
	if preferred, _, _ := strings.Cut(request.Header.Get("Accept"), ","); strings.Contains(preferred, "protobuf") {
		var err error
		if body, contentType, err = toProtobuf(body, isV2); err != nil {
			return nil, fmt.Errorf("encoding the repaired document as protobuf: %w", err)
		}
	}
	return &http.Response{
		Status: "200 OK", StatusCode: http.StatusOK, Proto: cmp.Or(request.Proto, "HTTP/1.1"), ProtoMajor: 1, ProtoMinor: 1,
		// The server's ETag is not of this body, and a stand-in must not outlive the outage.
		Header: http.Header{"Content-Type": {contentType}, "Cache-Control": {"no-store"}},
		Body:   io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)), Request: request,
	}, nil
}

func toProtobuf(repaired []byte, isV2 bool) (body []byte, contentType string, err error) {
	var message proto.Message
	if isV2 {
		message, err = gnostic.V2(repaired)
		contentType = "application/com.github.proto-openapi.spec.v2.v1.0+protobuf"
	} else {
		message, err = gnostic.V3(repaired)
		contentType = "application/com.github.proto-openapi.spec.v3.v1.0+protobuf"
	}
	if err == nil {
		body, err = proto.Marshal(message)
	}
	return body, contentType, err
}
