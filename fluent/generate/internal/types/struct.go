package types

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"
	"unicode"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubefluent/kubefluent/fluent/generate/internal/gocode"
	"github.com/kubefluent/kubefluent/openapi"
)

// structType is a struct to declare.
type structType struct {
	name   string
	schema *openapi.Schema
	at     place
	isRoot bool
	fields []field
	// hasOthers is set if the fields alone cannot hold every object that a server may return.
	hasOthers bool
	// isPlainRoot is set for a kind that has OtherFields only for an integer that does not fit, at any depth.
	// Its other structs are left without methods for JSON, so that they stay fast, comparable and safe to embed.
	isPlainRoot bool
	// applyMethod is the name of a kind's method for controller-runtime's Apply.
	applyMethod string
	// hasUntagged is set if the name of a property cannot stand in a struct tag, so that it has no field.
	hasUntagged bool
}

func (t *structType) goType() *goType {
	return &goType{form: generated, name: t.name, structure: t}
}

type field struct {
	name, getter, jsonName string
	goType                 *goType
	schema                 *openapi.Schema
	required               bool
}

// objectFields are those that every object has, whatever its schema says of them.
var objectFields = map[string]*openapi.Schema{
	"apiVersion": {Type: "string"}, "kind": {Type: "string"}, "metadata": {Name: "meta.v1.ObjectMeta"},
}

// structMembers are taken in every struct, so that no field is renamed when one of them becomes necessary.
var structMembers = []string{"OtherFields", "DeepCopy", "DeepCopyInto", "MarshalJSON", "UnmarshalJSON"}

// rootMembers returns the names that no field of a kind may take: the kind's methods, and the members of its metadata.
// So object.Name is always the name of the object.
func rootMembers() []string {
	names := slices.Concat(structMembers, []string{
		"TypeMeta",
		"APIVersion",
		"Kind",
		"GetObjectKind",
		"GroupVersionKind",
		"SetGroupVersionKind",
		"ObjectMeta",
		"GetObjectMeta",
		"DeepCopyObject",
	})
	for f := range reflect.TypeFor[metav1.ObjectMeta]().Fields() {
		names = append(names, f.Name)
	}
	for method := range reflect.TypeFor[metav1.Object]().Methods() {
		names = append(names, method.Name)
	}
	return names
}

func (p *Package) declareStruct(s *openapi.Schema, name string, at place) *structType {
	t := &structType{name: name, schema: s, at: at, hasOthers: isOpen(s, at)}
	at.kind.structs, p.pending = append(at.kind.structs, t), append(p.pending, t)
	return t
}

func (p *Package) addFields(t *structType) {
	properties, members := map[string]*openapi.Schema{}, gocode.NewScope(structMembers...)
	maps.Copy(properties, t.schema.Properties)
	switch {
	case t.isRoot:
		members = gocode.NewScope(rootMembers()...)
		maps.DeleteFunc(properties, func(name string, _ *openapi.Schema) bool { return objectFields[name] != nil })
	case t.schema.EmbeddedResource:
		maps.Copy(properties, objectFields)
	}
	required := sets.New(t.schema.Required...)
	for _, jsonName := range slices.SortedFunc(maps.Keys(properties), gocode.PlainFirst) {
		if !fitsInTag(jsonName) {
			t.hasOthers, t.hasUntagged = true, true
			continue
		}
		f := field{
			name:     members.Claim(gocode.Exported(jsonName)),
			jsonName: jsonName,
			schema:   cmp.Or(properties[jsonName], &openapi.Schema{}),
		}
		f.required = required.Has(jsonName)
		f.goType = p.typeOf(f.schema, place{
			kind: t.at.kind, name: t.name + f.name, described: true,
			owner: cmp.Or(t.at.owner, t.name), path: strings.TrimPrefix(t.at.path+"."+jsonName, "."),
		}).orNil()
		t.fields, t.hasOthers = append(t.fields, f), t.hasOthers || f.goType.keep != "" || isNullable(f.schema)
	}
	for i := range t.fields {
		t.fields[i].getter = members.Claim("Get" + t.fields[i].name)
	}
	if t.isRoot {
		t.isPlainRoot, t.hasOthers = !t.hasOthers, true
		t.applyMethod = members.Claim("ApplyConfiguration") // last, so that it renames no field
	}
}

// fitsInTag reports whether encoding/json accepts a name in a struct tag.
func fitsInTag(name string) bool {
	return name != "" && name != "-" && !strings.ContainsFunc(name, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("!#$%&()*+-./:;<=>?@[]^_{|}~ ", r)
	})
}
