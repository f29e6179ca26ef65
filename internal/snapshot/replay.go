package snapshot

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"

	"github.com/kubefluent/kubefluent/internal/pathtemplate"
	"github.com/kubefluent/kubefluent/internal/transport"
)

// RoundTrip responds to a request as the recorded server did, with no network.
func (s *Snapshot) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Body != nil {
		_ = r.Body.Close()
	}
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	response := s.respond(r)
	response.Request, response.ContentLength = r, -1
	return response, nil
}

// ServeHTTP responds to a request as the recorded server did.
func (s *Snapshot) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	response := s.respond(r)
	defer response.Body.Close()
	maps.Copy(w.Header(), response.Header)
	w.WriteHeader(response.StatusCode)
	_, _ = io.Copy(w, response.Body) // only the client's leaving fails it
}

func (s *Snapshot) respond(r *http.Request) *http.Response {
	path, accept := strings.TrimSuffix(r.URL.EscapedPath(), "/"), r.Header.Get("Accept")
	entry, found := s.find(path, accept)
	_, _, resource := pathtemplate.GroupVersion(path)
	switch {
	case r.Method != http.MethodGet || !found && resource != "":
		return failure(
			http.StatusNotImplemented,
			"this is a recording of an API's description; it holds no such objects and takes no writes",
		)
	case !found:
		return failure(http.StatusNotFound, "the server could not find the requested resource")
	case entry.Status == 0:
		return failure(http.StatusGatewayTimeout, "no response came when this was recorded")
	case accept != "" && !strings.Contains(accept, "json") && !strings.Contains(accept, "*/*"):
		return failure(http.StatusNotAcceptable, "a recording holds only JSON")
	}
	response := &http.Response{
		StatusCode: entry.Status,
		Header:     http.Header{"Content-Type": {entry.ContentType}},
		Body:       http.NoBody,
	}
	if entry.ETag != "" {
		response.Header.Set("ETag", entry.ETag)
		if r.Header.Get("If-None-Match") == entry.ETag {
			response.StatusCode = http.StatusNotModified
			return response
		}
	}
	if entry.File != "" {
		file, err := s.files.Open(entry.File)
		if err != nil {
			return failure(http.StatusInternalServerError, fmt.Sprintf("the snapshot is incomplete: %v", err))
		}
		response.Body = file
	}
	return response
}

// find chooses between the two forms in which /api and /apis are recorded.
func (s *Snapshot) find(path, accept string) (chosen Entry, found bool) {
	for _, entry := range s.byPath[path] {
		if !found || IsAggregated(entry.ContentType) == IsAggregated(accept) {
			chosen, found = entry, true
		}
	}
	return chosen, found
}

func failure(code int, message string) *http.Response {
	return &http.Response{
		StatusCode: code, Header: http.Header{"Content-Type": {"application/json"}},
		Body: io.NopCloser(bytes.NewReader(transport.StatusBody(code, message))),
	}
}
