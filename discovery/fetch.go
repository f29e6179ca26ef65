package discovery

import (
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"net/http"
	"net/url"

	"github.com/kubefluent/kubefluent/internal/snapshot"
	"github.com/kubefluent/kubefluent/internal/transport"
)

const (
	acceptJSON       = "application/json"
	acceptAggregated = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList," +
		"application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList," + acceptJSON
)

// request asks for one description.
type request struct {
	path     string
	accept   string // JSON by default
	hash     string // of a v3 document: the same hash means the same content
	timeouts transport.Timeouts
}

// fetcher gets descriptions from one server.
type fetcher struct {
	conn  *transport.Conn
	cache *snapshot.Cache
	// record, if set, sees each response, with its body only if that was usable.
	record func(snapshot.Response)
}

// parsed is a response as it was understood, and what tells whether it has changed since.
type parsed[T any] struct {
	content  T
	entry    snapshot.Entry
	checksum uint64 // if there is no ETag
}

var checksumSeed = maphash.MakeSeed()

// fetch gets a description. What has not changed since last is neither downloaded nor parsed again.
func fetch[T any](
	ctx context.Context,
	f *fetcher,
	r request,
	last parsed[T],
	parse func(snapshot.Response) (T, error),
) (parsed[T], *Attempt) {
	known, hasLast := snapshot.Response{Entry: last.entry}, last.entry.Path != ""
	if !hasLast {
		known, _ = f.cache.Get(r.path)
	}
	response, unchanged, failed := f.revalidate(ctx, r, known)
	if failed != nil {
		f.note(snapshot.Response{
			Entry: snapshot.Entry{Path: r.path, Status: failed.Status, ContentType: failed.ContentType},
		})
		return last, failed
	}
	if unchanged && hasLast {
		return last, nil
	}
	next := parsed[T]{content: last.content, entry: response.Entry}
	if response.ETag == "" {
		next.checksum = maphash.Bytes(checksumSeed, response.Body)
	}
	if !hasLast || response.ETag != "" || next.checksum != last.checksum {
		var err error
		if next.content, err = parse(response); err != nil {
			if !errors.As(err, new(cutError)) {
				response.Body = nil // it may be anything, such as a sign-in page
			}
			f.note(response)
			return last, &Attempt{
				URL:         f.conn.Address(r.path),
				Status:      response.Status,
				ContentType: response.ContentType,
				Fetched:     true,
				Err:         err,
				path:        r.path,
			}
		}
	}
	if f.note(response); !unchanged {
		f.cache.Put(withoutAddresses(response))
	}
	return next, nil
}

func (f *fetcher) note(response snapshot.Response) {
	if f.record != nil {
		f.record(response)
	}
}

// revalidate returns the current response, which is the known one if that still holds.
func (f *fetcher) revalidate(
	ctx context.Context,
	r request,
	known snapshot.Response,
) (_ snapshot.Response, unchanged bool, _ *Attempt) {
	if r.hash != "" && r.hash == known.Hash {
		return known, true, nil
	}
	call := transport.Request{
		Method:   http.MethodGet,
		Path:     r.path,
		Header:   http.Header{"Accept": {cmp.Or(r.accept, acceptJSON)}},
		Timeouts: r.timeouts,
	}
	if r.hash != "" {
		call.Query = url.Values{"hash": {r.hash}}
	}
	if known.ETag != "" {
		call.Header.Set("If-None-Match", known.ETag)
	}
	response, body, err := f.conn.Do(ctx, call) //nolint:bodyclose // Do closes it
	failed := &Attempt{URL: f.conn.Address(r.path), Err: err, path: r.path}
	if response == nil {
		return known, false, failed
	}
	failed.Status, failed.ContentType = response.StatusCode, response.Header.Get("Content-Type")
	switch {
	case response.StatusCode == http.StatusNotModified && known.ETag != "":
		return known, true, nil
	case response.StatusCode == http.StatusMovedPermanently && r.hash != "":
		r.hash = "" // it was stale, and the redirect lacks any gateway's prefix
		return f.revalidate(ctx, r, known)
	case !transport.Succeeded(response.StatusCode):
		failed.Err, failed.detail = transport.StatusError(response, body), transport.Detail(response, body)
	case err == nil:
		entry := snapshot.Entry{
			Path:        r.path,
			Status:      response.StatusCode,
			ContentType: failed.ContentType,
			ETag:        response.Header.Get("ETag"),
			Hash:        r.hash,
		}
		return snapshot.Response{Entry: entry, Body: body}, false, nil
	}
	return known, false, failed
}
