// Package merge builds a cluster's Swagger 2.0 document from its OpenAPI 3.0 documents.
//
// Package convert rewrites the operations. The schemas are written here, as the API server would write them, because
// kubectl reads a wrapped reference as "anything", and refuses a null, or an unknown field, that the v3 schema allows.
package merge

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/jsontree"
)

const kindsExtension = "x-kubernetes-group-version-kind"

// Part is one valid OpenAPI 3.0 document.
type Part struct {
	// Root is the path that it is listed for, such as "/apis/apps/v1".
	Root string
	JSON []byte
}

// ToV2 merges documents. As in the API server, the first to have a path keeps it, and a schema that differs from an
// earlier one of its name gets a suffix. The warnings name what the operations have lost.
func ToV2(parts []Part, limits diag.Limits) ([]byte, diag.Warnings) {
	m := merger{
		limits:  limits,
		paths:   jsontree.NewObject(),
		schemes: jsontree.NewObject(),
		hasPath: map[string]bool{},
		byName:  map[string]*definition{},
	}
	version := "unversioned"
	for _, part := range parts {
		root := new(jsontree.Parser).Parse(part.JSON)
		if written := root.Get("info").Get("version").Text(); part.Root == "/api/v1" && written != "" {
			version = written
		}
		c := converter{root: &root, newNames: map[string]string{}}
		m.addSchemas(c)
		m.addPaths(c, part.Root)
	}
	definitions := jsontree.NewObject()
	for _, d := range m.definitions {
		definitions.Children = append(definitions.Children, d.node())
	}
	info := jsontree.NewObject(
		jsontree.NewString("Kubernetes").Named("title"),
		jsontree.NewString(version).Named("version"),
	)
	document := jsontree.NewObject(
		jsontree.NewString("2.0").Named("swagger"),
		info.Named("info"),
		m.paths.Named("paths"),
		definitions.Named("definitions"),
	)
	if m.schemes.Len() > 0 {
		document.Set("securityDefinitions", m.schemes)
	}
	return document.Append(nil), m.losses
}

type merger struct {
	limits         diag.Limits
	paths, schemes jsontree.Node
	hasPath        map[string]bool
	definitions    []*definition
	byName         map[string]*definition
	losses         diag.Warnings
}

// definition holds a schema and its kinds separately, because each document lists only its own kinds on a shared
// schema.
type definition struct {
	name   string
	schema []byte
	kinds  []jsontree.Node
}

func (d *definition) node() jsontree.Node {
	schema := new(jsontree.Parser).Shallow(d.schema)
	if len(d.kinds) > 0 {
		schema.Set(kindsExtension, jsontree.NewArray(d.kinds...))
	}
	return schema.Named(d.name)
}

func (d *definition) addKinds(kinds *jsontree.Node) {
	for kind := range kinds.All {
		text := kind.Append(nil) // a copy, which lets the document go
		if !slices.ContainsFunc(d.kinds, func(known jsontree.Node) bool { return bytes.Equal(known.Raw, text) }) {
			d.kinds = append(d.kinds, jsontree.Node{Kind: kind.Kind, Raw: text, Folded: true})
		}
	}
}

func (m *merger) addSchemas(c converter) {
	schemas := c.root.Get("components").Get("schemas")
	// A new name changes the schemas that refer to it, which may then differ too.
	for renamed := true; renamed; {
		renamed = false
		for schema := range schemas.All {
			name := string(schema.Name)
			if known := m.byName[name]; known != nil && c.newNames[name] == "" &&
				!bytes.Equal(known.schema, c.definition(schema)) {
				c.newNames[name], renamed = m.freeName(name, schemas), true
			}
		}
	}
	for schema := range schemas.All {
		name := c.nameOf(string(schema.Name))
		if m.byName[name] == nil {
			m.byName[name] = &definition{name: name, schema: c.definition(schema)}
			m.definitions = append(m.definitions, m.byName[name])
		}
		m.byName[name].addKinds(schema.Get(kindsExtension))
	}
}

func (m *merger) freeName(taken string, own *jsontree.Node) string {
	for n := 2; ; n++ {
		if name := fmt.Sprintf("%s_v%d", taken, n); m.byName[name] == nil && own.Get(name) == nil {
			return name
		}
	}
}
