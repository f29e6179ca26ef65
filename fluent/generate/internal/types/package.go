// Package types turns the schemas of one group-version into a Go package.
//
// A type is named by its path from the kind, so a name depends on no other unless the two clash.
// Then kinds come before lists, lists before other types, nearer types before deeper ones, then constants,
// and aliases last.
package types

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/fluent/generate/internal/gocode"
	"github.com/kubefluent/kubefluent/openapi"
)

// Kind is a type of object.
type Kind struct {
	Name string
	// ListName is the kind of its lists, or "" for the usual one.
	ListName string
	// Schema is nil if there is none.
	Schema *openapi.Schema
	// Pruned is set if the server drops the fields that the schema does not declare. Otherwise every struct has room for more.
	Pruned bool
}

// Package is the types of a group-version.
type Package struct {
	// Dir is the folder within the output, and Name is the name of the package.
	Dir, Name string

	gv      schema.GroupVersion
	kinds   []*kind
	names   gocode.Scope
	named   map[*openapi.Schema]*goType
	pending []*structType
}

// kind is a [Kind], and the declarations in its files.
type kind struct {
	Kind
	file, goName, goListName string
	// root comes first among the structs.
	structs []*structType
	enums   []*enumType
	aliases []*aliasType
}

// NewPackage names and lays out every type.
func NewPackage(dir, name string, gv schema.GroupVersion, kinds []Kind) *Package {
	p := &Package{
		Dir:   dir,
		Name:  name,
		gv:    gv,
		names: gocode.NewScope("SchemeGroupVersion", "AddToScheme"),
		named: map[*openapi.Schema]*goType{},
	}
	files := gocode.NewScope()
	for _, k := range slices.SortedFunc(slices.Values(kinds), byFitness) {
		k.ListName, k.Schema = cmp.Or(k.ListName, k.Name+"List"), cmp.Or(k.Schema.Target(), &openapi.Schema{})
		p.kinds = append(p.kinds,
			&kind{Kind: k, goName: p.names.Claim(gocode.Verbatim(k.Name)), file: files.Claim(gocode.FileName(k.Name))})
	}
	for _, k := range p.kinds {
		k.goListName = p.names.Claim(gocode.Verbatim(k.ListName))
		root := p.declareStruct(k.Schema, k.goName, place{kind: k})
		if root.isRoot = true; p.named[k.Schema] == nil {
			p.named[k.Schema] = root.goType()
		}
	}
	for i := 0; i < len(p.pending); i++ { // each may add more
		p.addFields(p.pending[i])
	}
	for _, k := range p.kinds {
		for _, e := range k.enums {
			e.nameConstants(p.names)
		}
	}
	for _, k := range p.kinds {
		for _, alias := range k.aliases {
			alias.name = p.names.Claim(alias.at.name + "Value")
		}
	}
	return p
}

// byFitness puts first the kinds that can be a type's name as they are.
func byFitness(a, b Kind) int {
	unfit := func(k Kind) int {
		if gocode.Verbatim(k.Name) == k.Name {
			return 0
		}
		return 1
	}
	return cmp.Or(unfit(a)-unfit(b), strings.Compare(a.Name, b.Name))
}

// TypeOf returns the name of a kind's type, or "" if the package has none.
func (p *Package) TypeOf(kindName string) string {
	for _, k := range p.kinds {
		if k.Name == kindName {
			return k.goName
		}
	}
	return ""
}

// Writer returns the name and content of one file.
type Writer func() (name string, content []byte, err error)

// Writers returns one for each of the package's files. They can run concurrently.
func (p *Package) Writers() []Writer {
	writers := []Writer{p.writeRegister, p.writeSupport}
	for _, k := range p.kinds {
		writers = append(writers,
			func() (string, []byte, error) { return formatted(p.typesFile(k)) },
			func() (string, []byte, error) { // it is most of the output, and holds nothing that gofmt would change
				f := p.methodsFile(k)
				return f.Name, f.Bytes(), nil
			})
	}
	return writers
}

func (p *Package) newFile(name string) *gocode.File {
	return gocode.NewFile(p.Dir+"/"+name, p.Name)
}

func formatted(f *gocode.File) (string, []byte, error) {
	content, err := f.Format()
	return f.Name, content, err
}
