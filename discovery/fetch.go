package discovery

import (
	"context"
	"hash/maphash"
	"io"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/kubefluent/kubefluent/internal/rope"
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
	path    string
	accept  string
	hash    string // of a v3 document: the same hash means the same content
	silence time.Duration
	// follow, if set, may read a new body while it arrives.
	follow func(io.Reader)
}

// answer is a response whose body, if large, is in the pieces in which it arrived.
type answer struct {
	snapshot.Entry
	body rope.Rope
}

func (a answer) joined() snapshot.Response {
	return snapshot.Response{Entry: a.Entry, Body: a.body.Join()}
}

func (a answer) checksum() uint64 {
	var hash maphash.Hash
	hash.SetSeed(checksumSeed)
	for _, piece := range a.body {
		_, _ = hash.Write(piece) // it never fails
	}
	return hash.Sum64()
}

// fetcher gets descriptions from one server.
type fetcher struct {
	conn  *transport.Conn
	cache *snapshot.Cache
	// deadline is the rest.Config's timeout, or zero.
	deadline time.Duration
	// record, if set, sees each response, with its body only if that was usable.
	record func(snapshot.Response)
}

// memo keeps the last parsed answer of each path, so that what has not changed is neither fetched nor parsed again.
type memo[T any] struct {
	parsed sync.Map // path → *parsed[T]
}

type parsed[T any] struct {
	entry    snapshot.Entry
	checksum uint64
	value    T
}

var checksumSeed = maphash.MakeSeed()

func (m *memo[T]) fetch(ctx context.Context, f *fetcher, r request, parse func(answer) (T, error)) (none T, _ *Attempt) {
	held, _ := m.parsed.Load(r.path)
	last, _ := held.(*parsed[T])
	var known answer
	if last != nil {
		known.Entry = last.entry
	} else {
		cached, _ := f.cache.Get(r.path)
		known = answer{cached.Entry, rope.Rope{cached.Body}}
	}
	if last != nil && last.entry.ETag == "" {
		r.follow = nil // it is likely the same body again
	}

	response, unchanged, failed := f.revalidate(ctx, r, known)
	if failed != nil {
		f.note(answer{Entry: snapshot.Entry{Path: r.path, Status: failed.Status, ContentType: failed.ContentType}})
		return none, failed
	}
	if unchanged && last != nil {
		return last.value, nil
	}
	next := &parsed[T]{entry: response.Entry}
	if response.ETag == "" {
		next.checksum = response.checksum()
	}
	var err error
	if last != nil && response.ETag == "" && next.checksum == last.checksum {
		next.value = last.value
	} else if next.value, err = parse(response); err != nil {
		if !isCut(err) {
			response.body = nil // it may be anything, such as a sign-in page
		}
		f.note(response)
		return none, &Attempt{URL: f.conn.Address(r.path), Status: response.Status, ContentType: response.ContentType, Fetched: true, Err: err, path: r.path}
	}
	m.parsed.Store(r.path, next)
	f.note(response)
	if !unchanged && f.cache != nil {
		f.cache.Put(response.joined())
	}
	return next.value, nil
}

// retain forgets the paths that are no longer wanted.
func (m *memo[T]) retain(wanted func(path string) bool) {
	m.parsed.Range(func(key, _ any) bool {
		if path, _ := key.(string); !wanted(path) {
			m.parsed.Delete(key)
		}
		return true
	})
}

func (f *fetcher) note(response answer) {
	if f.record != nil {
		f.record(response.joined())
	}
}

// revalidate returns the current response, which is the known one if that still holds.
func (f *fetcher) revalidate(ctx context.Context, r request, known answer) (_ answer, unchanged bool, _ *Attempt) {
	if r.hash != "" && r.hash == known.Hash {
		return known, true, nil
	}
	limit := transport.Patience * r.silence
	if f.deadline > 0 {
		limit = min(limit, f.deadline)
	}
	ctx, cancel := transport.WithDeadline(ctx, limit)
	defer cancel()

	call := transport.Request{Method: http.MethodGet, Path: r.path, Header: http.Header{"Accept": {r.accept}}, Silence: r.silence}
	if r.hash != "" {
		call.Query = url.Values{"hash": {r.hash}}
	}
	if known.ETag != "" {
		call.Header.Set("If-None-Match", known.ETag)
	}
	failed := &Attempt{URL: f.conn.Address(r.path), path: r.path}
	response, err := f.conn.Open(ctx, call) //nolint:bodyclose // ReadAlong closes it
	if err != nil {
		failed.Err = err
		return known, false, failed
	}
	failed.Status, failed.ContentType = response.StatusCode, response.Header.Get("Content-Type")
	var follow func(io.Reader)
	if transport.Succeeded(response.StatusCode) {
		follow = r.follow
	}
	body, err := f.conn.ReadAlong(ctx, response, follow)
	switch {
	case response.StatusCode == http.StatusNotModified && known.ETag != "":
		return known, true, nil
	case response.StatusCode == http.StatusMovedPermanently && r.hash != "":
		r.hash = "" // it was stale, and the redirect lacks any gateway's prefix
		return f.revalidate(ctx, r, known)
	case !transport.Succeeded(response.StatusCode):
		failed.Err = transport.StatusError(response, body.Join())
	case err != nil:
		failed.Err = err
	default:
		entry := snapshot.Entry{Path: r.path, Status: response.StatusCode, ContentType: failed.ContentType, ETag: response.Header.Get("ETag"), Hash: r.hash}
		return answer{entry, body}, false, nil
	}
	return known, false, failed
}
