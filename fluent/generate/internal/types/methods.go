package types

import (
	"fmt"
	"strings"

	"github.com/kubefluent/kubefluent/fluent/generate/internal/gocode"
)

// methodsFile has the methods of what [Package.typesFile] declares. It is written as gofmt would write it.
func (p *Package) methodsFile(k *kind) *gocode.File {
	f := p.newFile(k.file + "_methods.go")
	for _, t := range k.structs {
		t.writeGetters(f)
		t.writeJSON(f)
		writeDeepCopy(f, t.name, t.copies(f))
		if t.isRoot {
			writeDeepCopyObject(f, t.name)
			writeDeepCopy(f, k.goListName, []string{
				"in.ListMeta.DeepCopyInto(&out.ListMeta)",
				fmt.Sprintf("out.Items = copySlice(in.Items, (*%s).DeepCopyInto)", t.name),
			})
			writeDeepCopyObject(f, k.goListName)
			p.writeListKind(f, k)
			p.writeApplyConfiguration(f, k)
		}
	}
	return f
}

func (t *structType) writeGetters(f *gocode.File) {
	for _, field := range t.fields {
		result, condition, value := field.goType, "in != nil", "in."+field.name
		if result.form == pointer && result.elem.form != generated {
			result, condition, value = result.elem, condition+" && "+value+" != nil", "*"+value
		}
		f.Printf("\nfunc (in *%s) %s() (value %s) {\n\tif %s {\n\t\tvalue = %s\n\t}\n\treturn value\n}", t.name,
			field.getter, result.in(f), condition, value)
	}
}

func (t *structType) writeJSON(f *gocode.File) {
	switch {
	case t.isPlainRoot:
		f.Printf(plainJSONMethods, t.name)
	case t.hasOthers:
		f.Printf(jsonMethods, t.name)
	}
}

const jsonMethods = `
func (in %[1]s) MarshalJSON() ([]byte, error) {
	return encodeFields(&in, in.OtherFields)
}

func (in *%[1]s) UnmarshalJSON(data []byte) error {
	return decodeFields(data, in, &in.OtherFields)
}`

const plainJSONMethods = `
func (in %[1]s) MarshalJSON() ([]byte, error) {
	type plain %[1]s
	return encodePlain((*plain)(&in), in.OtherFields)
}

func (in *%[1]s) UnmarshalJSON(data []byte) error {
	type plain %[1]s
	return decodePlain(data, (*plain)(in), &in.OtherFields)
}`

// copies returns the statements that make a shallow copy deep.
func (t *structType) copies(f *gocode.File) (statements []string) {
	if t.isRoot {
		statements = append(statements, "in.ObjectMeta.DeepCopyInto(&out.ObjectMeta)")
	}
	for _, field := range t.fields {
		statements = append(statements,
			fmt.Sprintf("out.%s = %s", field.name, field.goType.copyOf(f, "in."+field.name)))
	}
	if t.hasOthers {
		statements = append(statements, "out.OtherFields = copyMap(in.OtherFields, copyJSON)")
	}
	return statements
}

func writeDeepCopy(f *gocode.File, name string, statements []string) {
	f.Printf("\nfunc (in *%s) DeepCopyInto(out *%[1]s) {\n\t*out = *in", name)
	for _, statement := range statements {
		f.Printf("\t%s", strings.ReplaceAll(statement, "\n", "\n\t"))
	}
	f.Printf(
		"}\n\nfunc (in *%s) DeepCopy() *%[1]s {\n\tif in == nil {\n\t\treturn nil\n\t}\n\tout := new(%[1]s)\n\tin.DeepCopyInto(out)\n\treturn out\n}",
		name,
	)
}

func writeDeepCopyObject(f *gocode.File, name string) {
	f.Printf(
		"\nfunc (in *%s) DeepCopyObject() %s.Object {\n\tif in == nil {\n\t\treturn nil\n\t}\n\treturn in.DeepCopy()\n}",
		name,
		runtimeLibrary.in(f),
	)
}

// copyOf returns an expression for a deep copy of a value that can be nil.
func (t *goType) copyOf(f *gocode.File, value string) string {
	switch {
	case t.form == byteString, t.form == slice && t.elem.form == flat:
		return f.Import("slices", "slices") + ".Clone(" + value + ")"
	case t.form == stringMap && t.elem.form == flat:
		return f.Import("maps", "maps") + ".Clone(" + value + ")"
	case t.elem.form == flat:
		return "copyValue(" + value + ")"
	case t.form == pointer && t.elem.form == generated && value != "*in":
		return value + ".DeepCopy()"
	}
	helper := map[form]string{pointer: "copyPointer", slice: "copySlice", stringMap: "copyMap"}[t.form]
	return fmt.Sprintf("%s(%s, %s)", helper, value, t.elem.copier(f))
}

// copier returns an expression for a func(in, out *T) that copies deeply.
func (t *goType) copier(f *gocode.File) string {
	switch {
	case t == openType:
		return "copyJSON"
	case t.form == generated || t.form == foreign:
		return "(*" + t.in(f) + ").DeepCopyInto"
	}
	// The body goes on a line of its own, since gofmt would move a long one there.
	return fmt.Sprintf("func(in, out *%s) {\n\t*out = %s\n}", t.in(f),
		strings.ReplaceAll(t.copyOf(f, "*in"), "\n", "\n\t"))
}
