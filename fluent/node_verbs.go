package fluent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/internal/pathtemplate"
	"github.com/kubefluent/kubefluent/openapi"
)

// Get reads the node into out, as [Node.Do] describes.
func (n Node) Get(ctx context.Context, out any, options ...Option) error {
	return n.Do(ctx, http.MethodGet, nil, out, options...)
}

// Post sends a body to the node, as [Node.Do] describes.
func (n Node) Post(ctx context.Context, body, out any, options ...Option) error {
	return n.Do(ctx, http.MethodPost, body, out, options...)
}

// Put replaces the node, as [Node.Do] describes.
func (n Node) Put(ctx context.Context, body, out any, options ...Option) error {
	return n.Do(ctx, http.MethodPut, body, out, options...)
}

// Patch changes the node, as [Node.Do] describes.
func (n Node) Patch(ctx context.Context, patchType types.PatchType, body, out any, options ...Option) error {
	return n.Do(ctx, http.MethodPatch, body, out,
		append([]Option{Header("Content-Type", string(patchType))}, options...)...)
}

// Delete deletes the single object at the node. It returns an error if the node is a collection.
func (n Node) Delete(ctx context.Context, out any, options ...Option) error {
	return n.Do(ctx, http.MethodDelete, nil, out, options...)
}

// DeleteCollection deletes the objects of the collection at the node: all of them, or those that match the selectors.
func (n Node) DeleteCollection(ctx context.Context, out any, options ...Option) error {
	return n.exchange(ctx, http.MethodDelete, true, nil, out, options)
}

// Do calls any method that the node has.
//
// The body may be nil, a []byte to send as it is, or anything to send as JSON.
// Likewise out may be nil, a *[]byte or *string to take the response as it is, or
// a pointer to decode JSON into.
func (n Node) Do(ctx context.Context, method string, body, out any, options ...Option) error {
	return n.exchange(ctx, strings.ToUpper(method), false, body, out, options)
}

// Stream sends a GET, and returns the response body without buffering it. Only the context limits how long that takes.
// The caller must close the stream.
func (n Node) Stream(ctx context.Context, options ...Option) (io.ReadCloser, error) {
	r, err := n.prepare(ctx, http.MethodGet, false, options)
	if err != nil {
		return nil, err
	}
	response, err := n.client.open(ctx, r)
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}

func (n Node) exchange(
	ctx context.Context,
	method string,
	wholeCollection bool,
	body, out any,
	options []Option,
) error {
	r, err := n.prepare(ctx, method, wholeCollection, options)
	if err != nil {
		return err
	}
	if r.deletion != nil && body != nil {
		return errors.New("a DELETE takes either a body or the option Deletion")
	}
	if r.deletion != nil {
		r.body, err = json.Marshal(r.deletion)
	} else {
		r.body, err = encodeBody(body)
	}
	if err != nil {
		return err
	}
	response, err := n.client.do(ctx, r)
	if err != nil {
		return err
	}
	switch out := out.(type) {
	case nil:
	case *[]byte:
		*out = response
	case *string:
		*out = string(response)
	default:
		if len(response) > 0 {
			return decodeInto(response, out)
		}
	}
	return nil
}

var methodTraits = map[string]trait{
	http.MethodGet:    selects,
	http.MethodPost:   writes | manages,
	http.MethodPut:    writes | manages,
	http.MethodPatch:  writes | manages | applies,
	http.MethodDelete: writes | deletes,
}

func (n Node) prepare(ctx context.Context, method string, wholeCollection bool, options []Option) (call, error) {
	n, operation, err := n.find(ctx, method)
	if err != nil {
		return call{}, err
	}
	traits := methodTraits[method]
	switch isCollection := method == http.MethodDelete && n.isCollection(operation.Action); {
	case isCollection && !wholeCollection:
		return call{}, fmt.Errorf("%s is a whole collection: add a name, or call DeleteCollection", n)
	case wholeCollection && !isCollection:
		return call{}, fmt.Errorf("%s is not a collection: call Delete", n)
	case wholeCollection:
		traits |= selects
	}
	r := call{method: method, path: n.path(), contentType: mediaJSON}
	if strings.HasSuffix(operation.Path, "/") && r.path != "/" {
		r.path += "/"
	}
	r.settings, err = settle(method, traits, append(n.queryOptions(), options...))
	return r, err
}

// queryOptions returns a pasted path's query as options, so that a selector or a dry run is checked as any other is.
func (n Node) queryOptions() (options []Option) {
	for key, values := range n.query {
		for _, value := range values {
			switch key {
			case "labelSelector":
				options = append(options, Labels(value))
			case "fieldSelector":
				options = append(options, Fields(value))
			default:
				options = append(options, Query(key, value))
			}
		}
	}
	return options
}

// find returns the node with its resources under their plurals, and the operation for a method. If the tree has no such
// operation, find asks the server, because the catalog may be incomplete or out of date.
func (n Node) find(ctx context.Context, method string) (Node, *openapi.Operation, error) {
	found := n.withPlurals()
	operation, err := found.operation(method)
	var miss *PathError
	if !errors.As(err, &miss) {
		return found, operation, err
	}
	operation, unread := found.operationOnDemand(ctx, method)
	if gv, _ := n.groupVersion(); operation == nil && !gv.Empty() {
		_ = n.client.cluster.Rediscover(ctx, gv.Group) // a failure is in the catalog, and so in the error below
		found = n.withPlurals()
		if operation, err = found.operation(method); err != nil && unread == nil {
			operation, unread = found.operationOnDemand(ctx, method) // the group, or the path, may be new
		}
	}
	if operation == nil && method == http.MethodGet {
		operation = found.operationListedAtRoot(ctx, miss)
	}
	var attempt *discovery.Attempt
	switch {
	case operation != nil:
		return found, operation, nil
	case ctx.Err() != nil:
		return found, nil, context.Cause(ctx)
	case errors.As(unread, &attempt) && attempt.Status != http.StatusNotFound && errors.As(err, &miss):
		miss.Err = fmt.Errorf("discovery does not list it, and the document that may have it is unavailable: %w",
			unread)
	}
	return found, nil, err
}

// operationOnDemand looks in the document of the node's group-version, if none was loaded at the start.
func (n Node) operationOnDemand(ctx context.Context, method string) (operation *openapi.Operation, _ error) {
	catalog := n.client.Catalog()
	gv, length := n.groupVersion()
	if catalog.Source() != discovery.SourceDiscovery || length > 0 && !slices.Contains(catalog.GroupVersions(), gv) {
		return operation, nil
	}
	doc, err := n.client.cluster.Document(ctx, gv)
	if err != nil {
		return nil, err
	}
	root := appendSegments("", n.segments[:max(length, min(len(n.segments), 1))]...)
	nearby := slices.DeleteFunc(doc.Operations(), func(o *openapi.Operation) bool {
		return !strings.HasPrefix(o.Path, root)
	})
	return operationAt(newBranch(nearby).reach(n.segments), method, n.slash), nil
}

// operationListedAtRoot asks the server for its own list of paths, so that one that a later release adds is reachable.
// If that list cannot be read, it says so in the miss.
func (n Node) operationListedAtRoot(ctx context.Context, miss *PathError) *openapi.Operation {
	if n.client.conn == nil || len(n.segments) == 0 || n.segments[0] == "api" || n.segments[0] == "apis" {
		return nil
	}
	var root metav1.RootPaths
	plain := settings{query: url.Values{}, header: http.Header{}}
	body, err := n.client.do(ctx, call{settings: plain, method: http.MethodGet, path: "/"})
	if err == nil {
		err = decodeInto(body, &root)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		miss.problem += "; the server's own list of paths, at /, could not be read: " + err.Error()
	}
	for _, listed := range root.Paths {
		if strings.TrimSuffix(listed, "/") == n.path() {
			return newGet(listed)
		}
	}
	return nil
}

// isCollection reports whether a DELETE would remove a whole collection. It decides by the operation's action or, if an
// add-on gives none, by the shape of the path.
func (n Node) isCollection(action string) bool {
	if action != "" {
		return action == "deletecollection"
	}
	_, _, rest := pathtemplate.GroupVersion(n.path())
	names := strings.Split(rest, "/")
	return rest != "" && (len(names) == 1 || len(names) == 3 && names[0] == "namespaces")
}
