package index

import (
	"bytes"
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/kubefluent/kubefluent/internal/jsontree"
)

// identifiers holds the names that a document of OpenAPI 3.1 or later gives to its own parts.
type identifiers struct {
	places map[string]string   // by the URI of an "$id", "$self" or "$anchor"
	bases  map[string]*url.URL // by the place of an "$id" or "$self"
}

// findIdentifiers returns nil if there are none, as in nearly every document.
func (d *Document) findIdentifiers() *identifiers {
	mentions := func(keyword string) bool { return bytes.Contains(d.JSON, []byte(`"`+keyword+`"`)) }
	if d.Release < V31 || !slices.ContainsFunc([]string{"$id", "$self", "$anchor", "$dynamicAnchor"}, mentions) {
		return nil
	}
	base := &url.URL{Scheme: "document", Path: "/"} // stands for wherever the document came from
	all := &identifiers{places: map[string]string{}, bases: map[string]*url.URL{"#": base}}
	all.collect(new(new(jsontree.Parser).Parse(d.JSON)), []string{"#"}, base, d.Limits.Depth)
	return all
}

func (all *identifiers) collect(n *jsontree.Node, steps []string, base *url.URL, maxDepth int) {
	name := func(uri string) {
		if all.places[uri] == "" {
			all.places[uri] = strings.Join(steps, "/")
		}
	}
	if id := cmp.Or(n.Get("$id").Text(), n.Get("$self").Text()); id != "" {
		if uri, err := base.Parse(id); err == nil && uri.Fragment == "" {
			base, all.bases[strings.Join(steps, "/")] = uri, uri
			name(uri.String())
		}
	}
	for _, keyword := range []string{"$anchor", "$dynamicAnchor"} {
		if anchor := n.Get(keyword).Text(); anchor != "" {
			name(base.String() + "#" + anchor)
		}
	}
	for i := range n.Children {
		child, step := &n.Children[i], strconv.Itoa(i)
		if n.Kind == jsontree.Object {
			step = Escape(string(child.Name))
		}
		isData := string(n.Name) != "properties" &&
			slices.Contains([]string{"example", "examples", "enum", "const"}, step)
		if len(child.Children) > 0 && len(steps) <= maxDepth && !isData {
			all.collect(child, append(steps, step), base, maxDepth)
		}
	}
}

// resolve returns the place that a reference names by an identifier, or "".
func (all *identifiers) resolve(written, place string) string {
	if all == nil {
		return ""
	}
	for all.bases[place] == nil {
		place = place[:max(strings.LastIndexByte(place, '/'), 1)]
	}
	uri, err := all.bases[place].Parse(written)
	if err != nil {
		return ""
	}
	fragment := uri.Fragment
	uri.Fragment, uri.RawFragment = "", ""
	if fragment != "" && fragment[0] != '/' {
		return all.places[uri.String()+"#"+fragment]
	}
	if resource := all.places[uri.String()]; resource != "" {
		return resource + fragment
	}
	return ""
}
