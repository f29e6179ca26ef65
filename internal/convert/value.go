package convert

import (
	"net/url"
	"strconv"
	"strings"

	"github.com/kubefluent/kubefluent/internal/jsontree"
)

// value is a node of a document that knows its place. Its own methods accept nil.
type value struct {
	*jsontree.Node
	parent *value
	// name is the name of a member, or the index of an item.
	name string
}

func (v *value) node() *jsontree.Node {
	if v == nil {
		return nil
	}
	return v.Node
}

func (v *value) get(name string) *value {
	if member := v.node().Get(name); member != nil {
		return &value{member, v, name}
	}
	return nil
}

func (v *value) text() string { return v.node().Text() }

func (v *value) isTrue() bool { return v.node().True() }

func (v *value) isExtension() bool { return strings.HasPrefix(v.name, "x-") }

// children yields the members of an object, or the items of an array.
func (v *value) children(yield func(*value) bool) {
	i := 0
	for child := range v.node().All {
		name := string(child.Name)
		if v.Kind == jsontree.Array {
			name = strconv.Itoa(i)
		}
		if !yield(&value{child, v, name}) {
			return
		}
		i++
	}
}

// texts returns the strings of an array.
func (v *value) texts() (texts []string) {
	for item := range v.node().All {
		texts = append(texts, item.Text())
	}
	return texts
}

// names returns the names of an object's members.
func (v *value) names() (names []string) {
	for member := range v.node().All {
		names = append(names, string(member.Name))
	}
	return names
}

var (
	escapeStep   = strings.NewReplacer("~", "~0", "/", "~1").Replace
	unescapeStep = strings.NewReplacer("~1", "/", "~0", "~").Replace
)

func (v *value) pointer() string {
	if v == nil || v.parent == nil {
		return ""
	}
	return v.parent.pointer() + "/" + escapeStep(v.name)
}

// resolver finds what the references of one document point to.
type resolver struct {
	root *value
	// indexes holds the children of each container that a reference has passed through.
	indexes map[*jsontree.Node]map[string]*value
}

func newResolver(root *jsontree.Node) *resolver {
	return &resolver{root: &value{Node: root}, indexes: map[*jsontree.Node]map[string]*value{}}
}

func (r *resolver) child(parent *value, name string) *value {
	if parent == nil {
		return nil
	}
	index := r.indexes[parent.Node]
	if index == nil {
		index = map[string]*value{}
		for child := range parent.children {
			index[child.name] = child
		}
		r.indexes[parent.Node] = index
	}
	return index[name]
}

// stepsOf returns the names along a reference, and false if it does not point into its own document.
func stepsOf(ref string) (steps []string, ok bool) {
	if decoded, err := url.PathUnescape(ref); err == nil {
		ref = decoded
	}
	for step := range strings.SplitSeq(ref, "/") {
		steps = append(steps, unescapeStep(step))
	}
	return steps[1:], steps[0] == "#"
}

// locate returns what a reference points to, or nil.
func (r *resolver) locate(ref string) *value {
	steps, ok := stepsOf(ref)
	if !ok {
		return nil
	}
	at := r.root
	for _, step := range steps {
		at = r.child(at, step)
	}
	return at
}

// maxHops bounds a chain of references.
const maxHops = 256

// follow returns the value at the end of a chain of references, or nil if the chain has no end.
func (r *resolver) follow(v *value) *value {
	for range maxHops {
		ref := v.get("$ref")
		if ref == nil {
			return v
		}
		v = r.locate(ref.text())
	}
	return nil
}

// followSchema is follow, but it also looks through an allOf that only wraps a reference, as Kubernetes writes it.
func (r *resolver) followSchema(schema *value) *value {
	for range maxHops {
		schema = r.follow(schema)
		wrapped := r.child(schema.get("allOf"), "0")
		if wrapped.get("$ref") == nil || wrapped.parent.Len() > 1 || !onlyAnnotates(schema, "allOf") {
			return schema
		}
		schema = wrapped
	}
	return nil
}
