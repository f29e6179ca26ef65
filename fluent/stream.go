package fluent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/text"
	"github.com/kubefluent/kubefluent/internal/transport"
)

// A connection lasts between this many seconds and twice that, so that watchers do not reconnect together.
const connectionSeconds = 300

// stream is one connection of a watch.
type stream struct {
	client    *Client
	call      call
	kind      schema.GroupVersionKind
	allowance *io.LimitedReader
	decoder   *json.Decoder
	close     func()
}

func (h handle) openStream(ctx context.Context, s settings, t target) (*stream, error) {
	if len(t.Verbs) > 0 && !slices.Contains(t.Verbs, "watch") {
		refusal := apierrors.NewMethodNotSupported(t.GroupVersionResource().GroupResource(), "watch")
		refusal.ErrStatus.Message = text.Line(
			fmt.Sprintf("%s cannot be watched: its API offers only %s", t.Name, strings.Join(t.Verbs, ", ")),
		)
		return nil, refusal
	}
	path, err := h.collectionPath(t, "", true)
	if err != nil {
		return nil, err
	}
	s.query, s.idle = maps.Clone(s.query), cmp.Or(max(s.idle, 0), defaultIdle)
	s.query.Del("limit")
	s.query.Set("watch", "true")
	seconds, _ := strconv.Atoi(s.query.Get("timeoutSeconds"))
	if seconds <= 0 {
		seconds = connectionSeconds + rand.IntN(connectionSeconds) //nolint:gosec // jitter
		s.query.Set("timeoutSeconds", strconv.Itoa(seconds))
	}
	// The server ends it then. A proxy that trickles would never.
	ctx, cancel := transport.WithDeadline(ctx, time.Duration(seconds)*time.Second+s.idle)
	r := call{settings: s, method: http.MethodGet, path: path}
	response, err := h.client.open(ctx, r) //nolint:bodyclose // the stream's close does
	if err != nil {
		cancel()
		return nil, err
	}
	allowance := &io.LimitedReader{R: response.Body}
	return &stream{
		h.client,
		r,
		t.kind,
		allowance,
		json.NewDecoder(allowance),
		func() { cancel(); _ = response.Body.Close() },
	}, nil
}

// next returns the next event. At the end there is no object, and an error only if that end is a fault.
func (s *stream) next(ctx context.Context) (watch.EventType, *document, error) {
	var frame struct {
		Type   watch.EventType `json:"type"`
		Object json.RawMessage `json:"object"`
	}
	s.allowance.N = int64(s.client.conn.MaxBytes)
	switch err := s.decoder.Decode(&frame); {
	case err != nil && s.allowance.N <= 0:
		return "", nil, fmt.Errorf("an event is %w", &diag.LimitError{Limit: "Bytes", Value: s.client.conn.MaxBytes})
	case errors.Is(err, io.EOF), errors.As(err, new(*transport.TimeoutError)):
		return "", nil, nil
	case err != nil:
		return "", nil, fmt.Errorf("reading the watch: %w", err)
	}
	object, err := openDocument(frame.Object)
	if err != nil {
		return "", nil, errors.New("the response is not a stream of watch events")
	}
	switch frame.Type {
	case watch.Added, watch.Modified, watch.Deleted, watch.Bookmark:
		object.typeAs(s.kind)
		return frame.Type, &object, nil
	case watch.Error:
		var status metav1.Status
		if err := json.Unmarshal(frame.Object, &status); err != nil {
			return "", nil, fmt.Errorf("the watch ended with an unreadable error: %w", err)
		}
		return "", nil, s.client.explainStatus(ctx, s.call, transport.FromStatus(status))
	}
	return "", nil, fmt.Errorf("the watch sent an event of the unknown type %q", frame.Type)
}
