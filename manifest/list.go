package manifest

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/internal/skew"
	"github.com/kubefluent/kubefluent/internal/yamljson"
)

// add appends an object, or the items of a list in order. The item of a typed list may omit
// apiVersion and kind, and then inherits them from the list.
func (p *fileParser) add(n *yaml.Node, linesBefore int, inherited schema.GroupVersionKind) {
	if n = yamljson.Resolve(n); n.Kind != yaml.MappingNode {
		p.fail(
			linesBefore+n.Line,
			"a manifest is a mapping with apiVersion and kind; for several, separate them with --- or use a v1 List",
		)
		return
	}
	if items, itemKind, isList := asList(n); isList {
		for _, item := range items {
			p.add(item, linesBefore, itemKind)
		}
		return
	}
	d := Document{File: p.file, Line: linesBefore + n.Line}
	c := converter{scalars: p.scalars, linesBefore: linesBefore}
	content, err := c.convertMapping(n, nil, &d.positions)
	if err != nil {
		p.failAt(err, linesBefore, n.Line)
		return
	}
	if inherited.Kind != "" && content["apiVersion"] == nil && content["kind"] == nil {
		content["apiVersion"], content["kind"] = inherited.GroupVersion().String(), inherited.Kind
	}
	if i := slices.IndexFunc(c.duplicates, startsAnotherObject); i >= 0 {
		joined := c.duplicates[i]
		joined.Message += "; if two objects are meant, the separator --- is missing between them"
		d.Problems = []Problem{joined}
		p.documents = append(p.documents, d)
		return
	}
	if d.Problems = d.typeProblems(content); d.Problems == nil {
		d.Object = &unstructured.Unstructured{Object: content}
	}
	d.Problems = append(d.Problems, c.duplicates...)
	p.documents = append(p.documents, d)
}

// startsAnotherObject reports whether a repeated key shows that two objects have run together.
// If the last value counted, the first object would vanish, and a prune would delete it.
func startsAnotherObject(duplicate Problem) bool {
	return duplicate.Field == "kind" || duplicate.Field == "metadata"
}

func (d *Document) typeProblems(content map[string]any) (problems []Problem) {
	for _, name := range []string{"apiVersion", "kind"} {
		at := (*field)(nil).child(name)
		value, _ := content[name].(string)
		if value == "" {
			problems = append(problems, d.problem(at, "required, and must be a string"))
		} else if gv, err := schema.ParseGroupVersion(value); name == "apiVersion" && (err != nil || gv.Version == "") {
			problems = append(problems, d.problem(at, "must be VERSION or GROUP/VERSION"))
		}
	}
	return problems
}

// asList distinguishes a list from an object whose kind merely ends in "List". A doubtful document counts as
// an object, because validation reports a wrong object, while an empty list would vanish without a message.
func asList(n *yaml.Node) (items []*yaml.Node, itemKind schema.GroupVersionKind, isList bool) {
	fields, valid := fieldsOf(n)
	if !valid || fields["kind"] == nil || !strings.HasSuffix(fields["kind"].Value, "List") {
		return nil, itemKind, false
	}
	var apiVersion string
	if fields["apiVersion"] != nil {
		apiVersion = fields["apiVersion"].Value
	}
	itemKind = schema.FromAPIVersionAndKind(apiVersion, strings.TrimSuffix(fields["kind"].Value, "List"))
	for name := range fields {
		if !slices.Contains([]string{"apiVersion", "kind", "metadata", "items"}, name) &&
			(fields["items"] == nil || !skew.IsBuiltIn(itemKind.Group)) {
			return nil, itemKind, false
		}
	}
	list := fields["items"]
	if metadata, _ := fieldsOf(fields["metadata"]); !skew.IsBuiltIn(itemKind.Group) && itemKind.Kind != "" &&
		(list == nil || metadata["name"] != nil || metadata["generateName"] != nil) {
		return nil, itemKind, false
	}
	if list == nil || list.Tag == "!!null" {
		return nil, itemKind, true
	}
	return list.Content, itemKind, list.Kind == yaml.SequenceNode
}

// fieldsOf returns the fields of a mapping. If a key is written twice, valid is false, because one "items" would be lost.
func fieldsOf(n *yaml.Node) (fields map[string]*yaml.Node, valid bool) {
	if n == nil || n.Kind != yaml.MappingNode {
		return nil, false
	}
	members, err := yamljson.Members(n)
	fields = make(map[string]*yaml.Node, len(members))
	for _, member := range members {
		fields[member.Key.Value] = member.Value
	}
	return fields, err == nil && len(fields) == len(members)
}
