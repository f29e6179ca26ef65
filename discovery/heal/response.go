package heal

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
)

// received is a whole response.
type received struct {
	status int
	header http.Header
	body   []byte
}

// passOn returns the response for a client, or 304 if the client has it already.
func (r *received) passOn(client *http.Request) *http.Response {
	status, header, body := r.status, http.Header{}, r.body
	if r.header != nil {
		header = r.header.Clone()
	}
	if status == http.StatusOK && isCurrent(client, header) {
		status, body = http.StatusNotModified, nil
	}
	if header.Del("Content-Length"); status != http.StatusNotModified {
		header.Set("Content-Length", strconv.Itoa(len(body)))
	}
	return &http.Response{
		Status:        fmt.Sprintf("%d %s", status, http.StatusText(status)),
		StatusCode:    status,
		Proto:         "HTTP/1.1",
		ProtoMajor:    1,
		ProtoMinor:    1,
		Header:        header,
		Body:          io.NopCloser(bytes.NewReader(body)),
		ContentLength: int64(len(body)),
		Request:       client,
	}
}

// isCurrent reports whether a conditional request is for the version that a header describes.
func isCurrent(client *http.Request, header http.Header) bool {
	if client.Header.Get("If-None-Match") != "" {
		return hasETag(client, header.Get("ETag"))
	}
	since := client.Header.Get("If-Modified-Since")
	return since != "" && since == header.Get("Last-Modified")
}

func hasETag(client *http.Request, etag string) bool {
	for held := range strings.SplitSeq(client.Header.Get("If-None-Match"), ",") {
		if etag != "" && strings.TrimPrefix(strings.TrimSpace(held), "W/") == strings.TrimPrefix(etag, "W/") {
			return true
		}
	}
	return false
}
