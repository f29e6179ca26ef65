package heal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/transport"
)

const emptyV3 = `{"openapi":"3.0.0","info":{"title":"unavailable","version":"unknown"},"paths":{},"components":{"schemas":{}}}`

// serveDocument responds with the server's document, a repair of it, a stand-in, or the server's failure.
func (h *healer) serveDocument(d document) (*http.Response, error) {
	response, err := h.serveFromServer(d)
	if !d.isV2() && errors.As(err, new(*transport.TimeoutError)) {
		response, err = h.serveAfterStall(d, err)
	}
	if err == nil {
		return response, nil
	}
	if d.context().Err() == nil && isCovered(d, err) {
		if standIn, ok := h.standIn(d, err); ok {
			return h.serveOwn(d, standIn, "no-store") // it must not outlive the outage
		}
	}
	if failed, ok := errors.AsType[*statusError](err); ok && d.context().Err() == nil {
		return failed.passOn(d.client), nil
	}
	return nil, cmp.Or(context.Cause(d.context()), err)
}

func (h *healer) serveFromServer(d document) (*http.Response, error) {
	// Ask for the protobuf first, so that it is the only download on a healthy cluster. If the document is known to be
	// damaged, do not ask: the server would try to build the protobuf again for each request.
	last := h.cache.get(d.key(jsonVerdict))
	protobufFirst := d.protobuf && d.isV2() && (last == nil || last.valid)
	if protobufFirst {
		if response, err := h.serveServersProtobuf(d); response != nil || err != nil {
			return response, err
		}
	}
	sent, verdict, err := h.load(d.asJSON())
	switch {
	case err != nil:
		return nil, err
	case !verdict.valid:
		return h.serveOwn(d, verdict, "no-cache")
	case !d.protobuf:
		return sent.passOn(d.client), nil
	case !protobufFirst:
		if response, err := h.serveServersProtobuf(d); response != nil || err != nil {
			return response, err
		}
	}
	return h.serveOwn(d, &entry{digest: verdict.digest, valid: true, body: sent.body}, "no-cache")
}

// serveServersProtobuf passes on the server's protobuf if that is valid. It returns neither a response nor an error if
// the caller should try the JSON, because one bad parameter stops a server from making protobuf.
func (h *healer) serveServersProtobuf(d document) (*http.Response, error) {
	sent, verdict, err := h.load(d)
	failed, isStatus := errors.AsType[*statusError](err)
	_, isTimeout := errors.AsType[*transport.TimeoutError](err)
	switch {
	case err == nil && verdict.valid:
		return sent.passOn(d.client), nil
	case isTimeout, isStatus && (failed.isRefusal() || failed.asksToRetry()):
		return nil, err
	}
	return nil, nil //nolint:nilnil // see above
}

// load fetches a document and checks it. The response has no body if the cache has the document's repair, or if the
// client has the document already.
func (h *healer) load(d document) (sent *received, verdict *entry, err error) {
	key := d.key(jsonVerdict)
	if d.protobuf {
		key = d.key(protobufVerdict)
	}
	if last := h.cache.get(key); last != nil && last.valid { // every client needs its own copy of this one
		return h.loadNow(d, key)
	}
	err = h.downloads.inOrder(d.context(), key, func() (err error) {
		sent, verdict, err = h.loadNow(d, key)
		return err
	})
	return sent, verdict, err
}

func (h *healer) loadNow(d document, key cacheKey) (*received, *entry, error) {
	judge := h.judgeJSON
	if d.protobuf {
		judge = judgeProtobuf
	}
	last, etag := h.cache.get(key), ""
	if last != nil && (!last.valid || !d.derived && hasETag(d.client, last.serverETag)) {
		etag = last.serverETag
	}
	if last != nil && !last.valid && etag == "" {
		release, err := h.cache.takeTurn(d.context(), d.key(withoutETag))
		if err != nil {
			return nil, nil, err
		}
		defer release()
	}
	sent, err := h.fetch(d, etag)
	if err != nil {
		return nil, nil, err
	}
	if sent.status == http.StatusNotModified {
		return sent, last, nil
	}
	origin := entry{digest: digestOf(sent.body), serverETag: sent.header.Get("ETag")}
	verdict, err := h.cache.getOrMake(d.context(), key, origin, func() (entry, error) { return judge(d, sent.body) })
	return sent, verdict, err
}

// isCovered reports whether the document itself has failed, not the server or the user's rights. Only then may heal
// serve a replacement.
func isCovered(d document, err error) bool {
	failed, isStatus := errors.AsType[*statusError](err)
	switch {
	case !isStatus:
		return !errors.As(err, new(unreachableError))
	case failed.isRefusal():
		return false
	case d.isV2():
		return true
	case failed.asksToRetry(): // client-go would keep an empty document for as long as it runs
		return false
	}
	// A hash in the query comes from the server's index. So with a hash, a 404 means that the server lists a document
	// that it cannot deliver.
	return failed.status >= http.StatusInternalServerError ||
		failed.status == http.StatusNotFound && d.client.URL.Query().Has("hash")
}

func (h *healer) standIn(d document, cause error) (_ *entry, ok bool) {
	if !d.isV2() {
		h.faults.log(d.context(), unusable(d.path, cause, diag.Skipped, "an empty document stands in"))
		return &entry{body: []byte(emptyV3)}, true
	}
	built, err := h.buildV2(d)
	if err != nil {
		return nil, false
	}
	const outcome = "one built from " + v3Path + " stands in. Like the server's own, it has no default, nullable, " +
		"allOf, anyOf, oneOf or not in its schemas"
	h.faults.log(d.context(), unusable(d.path, cause, diag.FellBack, outcome))
	return built, true
}

// serveOwn responds with an entry's JSON, in the encoding that the client asked for.
func (h *healer) serveOwn(d document, source *entry, cacheControl string) (*http.Response, error) {
	own, contentType := source, "application/json"
	if d.protobuf {
		var err error
		own, err = h.cache.getOrMake(
			d.context(),
			d.key(converted),
			entry{digest: source.digest},
			func() (entry, error) { return h.toProtobuf(d, source) },
		)
		if err != nil {
			return nil, fmt.Errorf("encoding the repaired document as protobuf: %w", err)
		}
		contentType = protobufType(d)
	}
	header := http.Header{"Content-Type": {contentType}, "Cache-Control": {cacheControl}, "Vary": {"Accept"}}
	if own.etag != "" {
		header.Set("ETag", own.etag)
	}
	return (&received{status: http.StatusOK, header: header, body: own.body}).passOn(d.client), nil
}
