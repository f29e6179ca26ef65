package types

import "github.com/kubefluent/kubefluent/fluent/generate/internal/gocode"

// form is how a type is spelled and copied.
type form int

const (
	flat       form = iota // holds no pointer
	generated              // a struct of this package
	foreign                // a struct of apimachinery, with DeepCopyInto
	byteString             // []byte or json.RawMessage
	pointer
	slice
	stringMap
)

// The values of the "keep" tag, which package support reads.
const (
	keepSpelling = "spelling"
	keepValue    = "value"
)

// goType is a Go type.
type goType struct {
	form form
	name string
	from library
	elem *goType
	// keep is set if the type does not give back every valid value as it came.
	keep string

	// These say where the markers of a value stand. structure is set for the form generated.
	structure *structType
	alias     *aliasType
	isEnum    bool
}

// library is an import.
type library struct{ name, path string }

var (
	jsonLibrary    = library{"json", "encoding/json"}
	metaLibrary    = library{"metav1", "k8s.io/apimachinery/pkg/apis/meta/v1"}
	schemaLibrary  = library{"schema", "k8s.io/apimachinery/pkg/runtime/schema"}
	runtimeLibrary = library{"runtime", "k8s.io/apimachinery/pkg/runtime"}
)

func (l library) in(f *gocode.File) string {
	return f.Import(l.name, l.path)
}

var (
	stringType = &goType{name: "string"}
	boolType   = &goType{name: "bool"}
	// integerType also serves the format int32, which servers before 1.36 do not enforce.
	integerType = &goType{name: "int64"}
	numberType  = &goType{name: "float64", keep: keepSpelling}
	bytesType   = &goType{form: byteString, name: "[]byte", keep: keepValue}
	openType    = &goType{form: byteString, name: "RawMessage", from: jsonLibrary}

	timeType        = &goType{name: "Time", from: metaLibrary, keep: keepValue}
	microTimeType   = &goType{name: "MicroTime", from: metaLibrary, keep: keepValue}
	conditionType   = &goType{form: foreign, name: "Condition", from: metaLibrary, keep: keepValue}
	objectMetaType  = &goType{form: foreign, name: "ObjectMeta", from: metaLibrary, keep: keepSpelling}
	intOrStringType = &goType{
		name: "IntOrString",
		from: library{"intstr", "k8s.io/apimachinery/pkg/util/intstr"},
		keep: keepValue,
	}
	quantityType = &goType{
		form: foreign,
		name: "Quantity",
		from: library{"resource", "k8s.io/apimachinery/pkg/api/resource"},
		keep: keepValue,
	}
)

func (t *goType) within(container form) *goType {
	return &goType{form: container, elem: t, keep: t.keep}
}

// orNil returns a type that can also be nil, which tells an unset value from a zero one.
func (t *goType) orNil() *goType {
	if t.form == flat || t.form == generated || t.form == foreign {
		return t.within(pointer)
	}
	return t
}

func (t *goType) withoutPointer() *goType {
	if t.form == pointer {
		return t.elem
	}
	return t
}

// declaredIn spells the type of a field, which is the one place where an alias is used.
func (t *goType) declaredIn(f *gocode.File) string {
	if t.alias != nil {
		return t.alias.name
	}
	if t.elem != nil {
		return containerPrefixes[t.form] + t.elem.declaredIn(f)
	}
	return t.in(f)
}

var containerPrefixes = map[form]string{pointer: "*", slice: "[]", stringMap: "map[string]"}

// in spells the type, and imports what that needs.
func (t *goType) in(f *gocode.File) string {
	switch {
	case t.elem != nil:
		return containerPrefixes[t.form] + t.elem.in(f)
	case t.from != library{}:
		return t.from.in(f) + "." + t.name
	}
	return t.name
}
