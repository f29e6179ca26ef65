package openapi

import (
	"encoding/json"
	"reflect"
	"strings"

	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/openapi/internal/index"
	"github.com/kubefluent/kubefluent/openapi/internal/repair"
)

func (d *Document) schemaOf(component *index.Component) *Schema {
	if component == nil {
		return nil
	}
	return d.schemaAt(component.Ref)
}

func (d *Document) schemaAt(ref string) *Schema {
	cached, ok := d.schemas.Load(ref)
	if !ok {
		w := repair.NewWalker(d.index)
		schema := d.decodeSchema(w.Target(ref, w.Grammar.Schema))
		if schema == nil {
			return nil
		}
		if component := d.index.Component(ref); component != nil {
			schema.Name = component.Name
		}
		cached, _ = d.schemas.LoadOrStore(ref, schema)
	}
	schema, _ := cached.(*Schema)
	return schema
}

// fieldOf gives the field of a [Schema] that holds each keyword.
var fieldOf = func() map[string]int {
	fields := map[string]int{}
	for field := range reflect.TypeFor[Schema]().Fields() {
		if keyword, _, isKeyword := strings.Cut(field.Tag.Get("json"), ",omitempty"); isKeyword {
			fields[keyword] = field.Index[0]
		}
	}
	return fields
}()

// decodeSchema takes a repaired node, so every keyword has the kind that it should.
func (d *Document) decodeSchema(n *jsontree.Node) *Schema {
	if n == nil {
		return nil
	}
	s := &Schema{document: d}
	for member := range n.All {
		if i, known := fieldOf[string(member.Name)]; known {
			d.decodeKeyword(member, reflect.ValueOf(s).Elem().Field(i))
		}
	}
	s.Nullable = s.Nullable || n.Get("x-nullable").True()
	if n.Kind == jsontree.Bool && !n.True() {
		s.Not = &Schema{}
	}
	if s.Type == "file" && n.Get("in") == nil { // a response of Swagger 2.0
		s.Type, s.Format = "string", "binary"
	}
	return s
}

func (d *Document) decodeKeyword(n *jsontree.Node, into reflect.Value) {
	switch field := into.Addr().Interface().(type) {
	case *string:
		*field = n.Text()
	case **Schema:
		*field = d.decodeSchema(n)
	case *[]*Schema:
		for item := range n.All {
			*field = append(*field, d.decodeSchema(item))
		}
	case *map[string]*Schema:
		*field = make(map[string]*Schema, len(n.Children))
		for property := range n.All {
			(*field)[string(property.Name)] = d.decodeSchema(property)
		}
	default:
		// Only a CEL rule may be damaged, and a parameter's "required" is no list. Such a part is left out.
		_ = json.Unmarshal(n.Append(nil), field)
	}
}
