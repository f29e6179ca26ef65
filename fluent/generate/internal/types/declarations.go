package types

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubefluent/kubefluent/fluent/generate/internal/gocode"
	"github.com/kubefluent/kubefluent/fluent/generate/internal/support"
	"github.com/kubefluent/kubefluent/internal/text"
	"github.com/kubefluent/kubefluent/openapi"
)

// typesFile declares a kind, its list, and the types that it is the first to use.
func (p *Package) typesFile(k *kind) *gocode.File {
	f := p.newFile(k.file + "_types.go")
	metaLibrary.in(f)
	root := k.structs[0]
	f.TypeMarkers(root.markers())
	f.Comment(fmt.Sprintf("%s is the kind %s of %s.", k.goName, k.Name, p.gv), k.Schema.Description)
	f.Printf("type %s struct {\nmetav1.TypeMeta `json:\",inline\"`", k.goName)
	if slices.Contains(k.Schema.Required, "metadata") {
		f.FieldMarkers([]string{"required"})
	}
	if k.Pruned {
		f.Printf("metav1.ObjectMeta `json:\"metadata,omitzero\"`")
	} else {
		f.Printf("metav1.ObjectMeta `json:\"metadata,omitzero\" keep:%q`", keepSpelling)
	}
	root.writeFields(f)

	f.Comment(fmt.Sprintf("%s is a list of %s.", k.goListName, k.goName))
	f.Printf(
		"type %s struct {\nmetav1.TypeMeta `json:\",inline\"`\nmetav1.ListMeta `json:\"metadata,omitempty\"`\n\nItems []%s `json:\"items\"`\n}",
		k.goListName,
		k.goName,
	)

	for _, t := range k.structs[1:] {
		f.TypeMarkers(t.markers())
		f.Comment(t.at.describe(t.name, t.schema)...)
		if len(t.fields) == 0 && !t.hasOthers {
			f.Printf("type %s struct{}", t.name)
			continue
		}
		f.Printf("type %s struct {", t.name)
		t.writeFields(f)
	}
	for _, e := range k.enums {
		e.write(f)
	}
	for _, alias := range k.aliases {
		f.TypeMarkers(alias.markers)
		f.Comment(alias.at.describe(alias.name, &openapi.Schema{})...)
		f.Printf("type %s = %s", alias.name, alias.base.name)
	}
	return f
}

// describe returns the comment of a type that is declared here.
func (at place) describe(name string, s *openapi.Schema) []string {
	summary := fmt.Sprintf("%s is %s in %s.", name, at.path, at.owner)
	if at.path == "" {
		summary = fmt.Sprintf("%s is %s.", name, at.owner)
	}
	if at.described {
		return []string{summary}
	}
	return []string{summary, s.Description}
}

func (t *structType) writeFields(f *gocode.File) {
	for i, field := range t.fields {
		if i > 0 || t.isRoot {
			f.Printf("")
		}
		f.MemberComment(
			cmp.Or(field.schema.Description, cmp.Or(field.schema.Target(), field.schema).Description),
			field.notes(),
		)
		f.FieldMarkers(field.markers())
		f.Printf("%s %s `%s`", field.name, field.goType.declaredIn(f), field.tag())
	}
	if t.hasOthers {
		f.Printf("\n// OtherFields holds, by JSON name, what the declared fields cannot: see the package's comment.")
		f.Printf("OtherFields map[string]%s `json:\"-\"`", openType.in(f))
	}
	f.Printf("}")
}

// notes returns the sentences of a field's comment that say whether it is required, and what its default is.
func (f field) notes() string {
	var notes []string
	if f.required {
		notes = append(notes, "Required.")
	}
	if f.schema.Default != nil {
		notes = append(notes, fmt.Sprintf("The default is %s.", text.Clip(string(f.schema.Default), 200)))
	}
	return strings.Join(notes, " ")
}

// tag returns a field's struct tag. It omits only a nil value, so an empty list or map is sent.
func (f field) tag() string {
	tag := fmt.Sprintf(`json:"%s,omitzero"`, f.jsonName)
	if f.goType.form == pointer {
		tag = fmt.Sprintf(`json:"%s,omitempty"`, f.jsonName)
	}
	if f.goType.keep != "" {
		tag += fmt.Sprintf(` keep:%q`, f.goType.keep)
	}
	return tag
}

const packageComment = `A field that is nil is not sent, so a server-side apply claims only the fields that are set.
The Get methods read through nil, and return the zero value there.

A struct with OtherFields keeps there the fields that the schema does not declare, explicit nulls, and the
stored text of a field whose Go type would change it, such as a time with a zone or a number that is too large.
Each part of such a field is written as it came, until the program changes that part.`

func (p *Package) writeRegister() (string, []byte, error) {
	f := p.newFile("register.go")
	f.DescribePackage(fmt.Sprintf("Package %s holds the types of %q.\n\n%s", p.Name, p.gv, packageComment))
	f.PackageMarker(validation + "Optional") // an older controller-gen takes a field with omitzero for required
	f.Comment("SchemeGroupVersion is the group and version of these types.")
	f.Printf("var SchemeGroupVersion = %s.GroupVersion{Group: %q, Version: %q}", schemaLibrary.in(f), p.gv.Group,
		p.gv.Version)
	f.Comment("AddToScheme registers the kinds and their lists.")
	f.Printf("func AddToScheme(scheme *%s.Scheme) error {", runtimeLibrary.in(f))
	// A scheme panics if two types have one name. These are the ones that AddToGroupVersion takes.
	taken := sets.New(
		"WatchEvent",
		"ListOptions",
		"GetOptions",
		"DeleteOptions",
		"CreateOptions",
		"UpdateOptions",
		"PatchOptions",
	)
	register := func(kindName, goName string) {
		if !taken.Has(kindName) {
			f.Printf("scheme.AddKnownTypeWithName(SchemeGroupVersion.WithKind(%q), &%s{})", kindName, goName)
		}
		taken.Insert(kindName)
	}
	for _, k := range p.kinds {
		register(k.Name, k.goName)
	}
	for _, k := range p.kinds {
		register(k.ListName, k.goListName)
		if usual := p.secondListName(k); usual != "" {
			register(usual, k.goListName)
		}
	}
	f.Printf("%s.AddToGroupVersion(scheme, SchemeGroupVersion)\nreturn nil\n}", metaLibrary.in(f))
	return formatted(f)
}

func (p *Package) writeSupport() (string, []byte, error) {
	f := p.newFile("support.go")
	f.Printf("%s",
		strings.TrimSuffix(strings.TrimPrefix(strings.ReplaceAll(support.Source, "\r", ""), "package support\n"), "\n"))
	return f.Name, f.Bytes(), nil
}
