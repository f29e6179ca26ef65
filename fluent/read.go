package fluent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/internal/jsontree"
)

const (
	defaultPageSize = "500"
	maxListRestarts = 3
)

// Get returns one object.
func (r Resource[T]) Get(ctx context.Context, name string, options ...Option) (*T, error) {
	s, err := r.settleRead("Get", 0, options)
	if err != nil {
		return nil, err
	}
	if err := r.checkSubresourceKind(ctx); err != nil {
		return nil, err
	}
	return decode[T](r.get(ctx, name, s))
}

// settleRead is [settle] for a read, which asks for no more than the Go type can hold.
func (h handle) settleRead(verb string, traits trait, options []Option) (settings, error) {
	s, err := settle(verb, traits, options)
	s.metadataOnly = h.goType.kind == metadataKind && h.subresource == nil
	return s, err
}

func (h handle) get(ctx context.Context, name string, s settings) ([]byte, error) {
	var kind schema.GroupVersionKind
	body, err := h.exchange(ctx, nil, func(t target) (call, error) {
		path, err := h.objectPath(t, "", name)
		kind = t.kind
		return call{settings: s, method: http.MethodGet, path: path}, err
	})
	if err != nil || !s.metadataOnly {
		return body, err
	}
	object, err := openDocument(body)
	if err != nil {
		return nil, err
	}
	object.typeAs(kind)
	return object.bytes(), nil
}

// List yields every object, and fetches one page at a time. The list ends after an error, unless the error is a
// [*DecodeError] about one object.
//
// If the loop is so slow that the server's continue token expires, List starts again, and skips the objects that it has
// yielded already.
func (r Resource[T]) List(ctx context.Context, options ...Option) iter.Seq2[*T, error] {
	return func(yield func(*T, error) bool) {
		s, err := r.settleRead("List", selects, options)
		if err == nil {
			yielded, restarted := map[objectKey]bool{}, false
			_, err = r.list(ctx, s, func() { restarted = true }, func(item document) error {
				if restarted && yielded[item.key()] {
					return nil
				}
				if yielded[item.key()] = true; !yield(decodeItem[T](&item)) {
					return errStopped
				}
				return nil
			})
		}
		if err != nil && !errors.Is(err, errStopped) {
			yield(nil, err)
		}
	}
}

// errStopped carries the caller's break up through the loops.
var errStopped = errors.New("the caller has stopped")

// objectKey names an object within its resource.
type objectKey struct {
	namespace, name string
}

func (d *document) key() objectKey {
	return objectKey{d.meta("namespace"), d.meta("name")}
}

// list passes on each object, and returns the resource version from which a watch misses nothing.
// If a continue token expires, it calls restart and begins again.
func (h handle) list(
	ctx context.Context,
	s settings,
	restart func(),
	each func(document) error,
) (resourceVersion string, _ error) {
	s.query, s.idle = maps.Clone(s.query), 0
	if !s.query.Has("limit") {
		s.query.Set("limit", defaultPageSize)
	}
	first, tokens := maps.Clone(s.query), map[string]bool{}
	for restarts := 0; ; {
		page, items, err := h.page(ctx, s)
		if isExpired(err) && s.query.Has("continue") && restarts < maxListRestarts {
			restarts, s.query, tokens, resourceVersion = restarts+1, maps.Clone(first), map[string]bool{}, ""
			if first.Get("resourceVersion") == "0" { // a cache could return what is older than the last try
				s.query.Del("resourceVersion")
			}
			restart()
			continue
		}
		if err != nil {
			return "", err
		}
		resourceVersion = cmp.Or(resourceVersion, page.meta("resourceVersion"))
		for _, item := range items {
			if err := each(item); err != nil {
				return "", err
			}
		}
		token := page.meta("continue")
		if token == "" {
			return resourceVersion, nil
		}
		if tokens[token] {
			return "", errors.New("the server repeated a continue token")
		}
		tokens[token] = true
		s.query.Set("continue", token)
		s.query.Del("resourceVersion") // the token holds it, and the server refuses both
		s.query.Del("resourceVersionMatch")
	}
}

func isExpired(err error) bool {
	return apierrors.IsResourceExpired(err) || apierrors.IsGone(err)
}

func (h handle) page(ctx context.Context, s settings) (page document, items []document, _ error) {
	if h.subresource != nil {
		return page, nil, errors.New("a subresource cannot be listed or watched")
	}
	var listed target
	response, err := h.exchange(ctx, nil, func(t target) (call, error) {
		path, err := h.collectionPath(t, "", true)
		listed = t
		return call{settings: s, method: http.MethodGet, path: path, isList: true}, err
	})
	if err != nil {
		return page, nil, err
	}
	if page, err = openDocument(response); err != nil {
		return page, nil, err
	}
	raw := page.Get("items")
	if !raw.Is(jsontree.Array) && !raw.Is(jsontree.Null) &&
		(raw != nil || !strings.HasSuffix(page.Get("kind").Text(), "List")) {
		return page, nil, fmt.Errorf("the response is not a list of %s", listed.Name)
	}
	if !raw.Is(jsontree.Array) {
		return page, nil, nil
	}
	for _, n := range new(jsontree.Parser).Shallow(raw.Raw).Children {
		item, err := openDocument(n.Raw)
		if err != nil {
			return page, nil, fmt.Errorf("an item in the list of %s is %s, not an object", listed.Name, n.Kind)
		}
		item.typeAs(listed.kind)
		items = append(items, item)
	}
	return page, items, nil
}
