package discovery

import (
	"context"
	"hash/maphash"
	"net/http"
	"net/url"
	"sync"
	"time"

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

func (m *memo[T]) fetch(ctx context.Context, f *fetcher, r request, parse func(snapshot.Response) (T, error)) (none T, _ *Attempt) {
	held, _ := m.parsed.Load(r.path)
	last, _ := held.(*parsed[T])
	var known snapshot.Response
	if last != nil {
		known.Entry = last.entry
	} else {
		known, _ = f.cache.Get(r.path)
	}

	response, unchanged, failed := f.revalidate(ctx, r, known)
	if failed != nil {
		f.note(snapshot.Response{Entry: snapshot.Entry{Path: r.path, Status: failed.Status, ContentType: failed.ContentType}})
		return none, failed
	}
	if unchanged && last != nil {
		return last.value, nil
	}
	next := &parsed[T]{entry: response.Entry}
	if response.ETag == "" {
		next.checksum = maphash.Bytes(checksumSeed, response.Body)
	}
	var err error
	if last != nil && response.ETag == "" && next.checksum == last.checksum {
		next.value = last.value
	} else if next.value, err = parse(response); err != nil {
		if !isCut(err) {
			response.Body = nil // it may be anything, such as a sign-in page
		}
		f.note(response)
		return none, &Attempt{URL: f.conn.Address(r.path), Status: response.Status, ContentType: response.ContentType, Fetched: true, Err: err, path: r.path}
	}
	m.parsed.Store(r.path, next)
	f.note(response)
	if !unchanged {
		f.cache.Put(response)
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

func (f *fetcher) note(response snapshot.Response) {
	if f.record != nil {
		f.record(response)
	}
}

// revalidate returns the current response, which is the known one if that still holds.
func (f *fetcher) revalidate(ctx context.Context, r request, known snapshot.Response) (_ snapshot.Response, unchanged bool, _ *Attempt) {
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
	answer, err := f.conn.Open(ctx, call) //nolint:bodyclose // ReadAll closes it
	if err != nil {
		failed.Err = err
		return known, false, failed
	}
	failed.Status, failed.ContentType = answer.StatusCode, answer.Header.Get("Content-Type")
	body, err := f.conn.ReadAll(ctx, answer)
	switch {
	case answer.StatusCode == http.StatusNotModified && known.ETag != "":
		return known, true, nil
	case answer.StatusCode == http.StatusMovedPermanently && r.hash != "":
		r.hash = "" // it was stale, and the redirect lacks any gateway's prefix
		return f.revalidate(ctx, r, known)
	case !transport.Succeeded(answer.StatusCode):
		failed.Err = transport.StatusError(answer, body)
	case err != nil:
		failed.Err = err
	default:
		entry := snapshot.Entry{Path: r.path, Status: answer.StatusCode, ContentType: failed.ContentType, ETag: answer.Header.Get("ETag"), Hash: r.hash}
		return snapshot.Response{Entry: entry, Body: body}, false, nil
	}
	return known, false, failed
}
