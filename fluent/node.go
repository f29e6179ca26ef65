package fluent

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/internal/pathtemplate"
	"github.com/kubefluent/kubefluent/internal/text"
	"github.com/kubefluent/kubefluent/openapi"
)

// Node is a URL path in the tree of the paths that the cluster describes.
//
// A segment is matched with a literal first, and with a template such as {name} if no path continues from the literal.
// Each segment is escaped, so a name cannot reach another path.
//
// In place of a resource's plural, you can use its short name, singular or kind, as in "ns", "shop", "deploy". You can
// also reach the server's own paths, such as /readyz, /metrics and /statusz, although no document describes them. The
// same applies to any other path that the server lists at "/".
type Node struct {
	client   *Client
	segments []string
	slash    bool
	// query and err come from a pasted path.
	query url.Values
	err   error
}

// Path returns the node at some segments from the root, such as "version" or "api", "v1", "nodes".
//
// The first segment may be a whole path, as for `kubectl get --raw`: "/apis/apps/v1/deployments?limit=5". If a name
// comes from a user or from another object, pass it as a separate segment, so that it cannot lead to another path.
func (c *Client) Path(segments ...string) Node {
	n := Node{client: c}
	if len(segments) > 0 && isPasted(segments[0]) {
		if n = n.paste(segments[0]); len(segments) == 1 {
			return n
		}
		segments = segments[1:]
	}
	return n.Path(segments...)
}

// Apis returns the node of a group-version. The core group is "".
func (c *Client) Apis(group, version string) Node {
	if group == "" {
		return c.Path("api", version)
	}
	return c.Path("apis", group, version)
}

// Path returns the node at some segments below this one.
func (n Node) Path(segments ...string) Node {
	n.segments, n.slash = slices.Concat(n.segments, segments), false
	return n
}

// TrailingSlash chooses the path /x/, if a document has the same method at both /x/ and /x.
func (n Node) TrailingSlash() Node {
	n.slash = true
	return n
}

// String returns the path, escaped, and with each resource under its plural.
func (n Node) String() string {
	return n.withPlurals().path()
}

func (n Node) path() string {
	return cmp.Or(appendSegments("", n.segments...), "/")
}

// Err checks the path against the current catalog, and sends no request. With [discovery.OnDemand], a call can succeed
// although Err fails, because the call fetches the document that it needs.
func (n Node) Err() error {
	_, err := n.withPlurals().reach()
	return err
}

// Children returns the segments that can follow: literals, and then templates such as "{name}".
func (n Node) Children() []string {
	branches, _ := n.withPlurals().reach()
	return children(branches)
}

// Methods returns the HTTP methods that can be called here.
func (n Node) Methods() []string {
	branches, _ := n.withPlurals().reach()
	return methods(branches)
}

// Operations returns the operations at this node and below it, sorted by path and then by method.
func (n Node) Operations() []*openapi.Operation {
	branches, _ := n.withPlurals().reach()
	var operations []*openapi.Operation
	for _, b := range branches {
		operations = b.collect(operations)
	}
	slices.SortFunc(operations, func(a, b *openapi.Operation) int {
		return cmp.Or(strings.Compare(a.Path, b.Path), strings.Compare(a.Method, b.Method))
	})
	return slices.Compact(operations)
}

func (n Node) reach() ([]*branch, error) {
	if n.client == nil {
		return nil, errors.New("this Node came from no Client")
	}
	if n.err != nil {
		return nil, n.err
	}
	for _, segment := range n.segments {
		if err := checkSegment("path segment", segment); err != nil {
			return nil, err
		}
	}
	t := n.client.currentTree()
	if branches := t.reach(n.segments); len(branches) > 0 {
		return branches, nil
	}
	good := len(n.segments) - 1
	for len(t.reach(n.segments[:good])) == 0 {
		good--
	}
	wrong := &PathError{Path: appendSegments("", n.segments[:good+1]...), Valid: children(t.reach(n.segments[:good]))}
	wrong.problem = fmt.Sprintf("there is no %q here", n.segments[good])
	if near := text.Nearest(n.segments[good], slices.Values(wrong.Valid)); near != "" {
		wrong.problem += fmt.Sprintf(" (did you mean %q?)", near)
	}
	return nil, n.explain(t.catalog, wrong, good+1)
}

func (n Node) operation(method string) (*openapi.Operation, error) {
	branches, err := n.reach()
	if err != nil {
		return nil, err
	}
	if operation := operationAt(branches, method, n.slash); operation != nil {
		return operation, nil
	}
	wrong := &PathError{Path: n.path(), Valid: methods(branches), problem: fmt.Sprintf("there is no %s here", method)}
	if len(wrong.Valid) == 0 {
		wrong.Valid, wrong.problem = children(branches), "the path is incomplete"
	}
	return nil, n.explain(n.client.Catalog(), wrong, len(n.segments))
}

// explain looks for why the first segments lead nowhere: an operation that was skipped, an outage, or version skew.
func (n Node) explain(catalog *discovery.Catalog, wrong *PathError, depth int) error {
	for _, w := range catalog.Warnings().Only(diag.InvalidPath, diag.InvalidOperation) {
		if w.Action == diag.Skipped && resembles(segmentsAt(w.Pointer), n.segments[:depth]) {
			wrong.problem = "it was skipped while loading: " + w.String()
			return wrong
		}
	}
	if len(wrong.Valid) > 0 {
		wrong.problem += "; valid: " + text.List(wrong.Valid, 30)
	}
	group, version, rest := pathtemplate.GroupVersion(n.path())
	if version == "" {
		return wrong
	}
	names := strings.Split(rest, "/")
	if names[0] == "namespaces" && (len(names) > 2 || group != "") {
		names = append(names, "", "")[2:]
	}
	_, err := catalog.Resolve(names[0] + "." + version + "." + group)
	switch reason := err.(type) { //nolint:errorlint // the catalog's own, unwrapped
	case *discovery.UnavailableError:
		reason.Name, wrong.Err = "cannot tell what is there", reason
	case *discovery.ForbiddenError:
		reason.Name, wrong.Err = "cannot tell what is there", reason
	case *discovery.NotServedError:
		if names[0] == "" && len(n.client.currentTree().reach(n.segments)) > 0 {
			break // the chain is only incomplete
		}
		if len(reason.Alternatives) == 0 && reason.RemovedIn == "" {
			reason.Advice = wrong.problem
		}
		wrong.Err = reason
	}
	return wrong
}

var pointerUnescaper = strings.NewReplacer("~1", "/", "~0", "~")

// segmentsAt returns the segments of the path that a JSON pointer leads into, or nil if it leads into none.
func segmentsAt(pointer string) []string {
	rest, isPath := strings.CutPrefix(pointer, "/paths/")
	if !isPath {
		return nil
	}
	path, _, _ := strings.Cut(rest, "/")
	return strings.Split(strings.TrimPrefix(pointerUnescaper.Replace(path), "/"), "/")
}

// resembles reports whether a chain may have been meant for a path whose template may be damaged.
func resembles(written, chain []string) bool {
	return len(written) >= len(chain) &&
		slices.EqualFunc(written[:len(chain)], chain, func(pattern, segment string) bool {
			return pattern == segment || strings.ContainsAny(pattern, "{}")
		})
}
