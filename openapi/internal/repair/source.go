package repair

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/openapi/internal/source"
)

// Source is a document, indexed. It does not change after [Read], and is safe for concurrent use.
type Source struct {
	Name       string // of the file or URL path
	Version    string // as declared, or as inferred
	Title      string
	APIVersion string
	// Partial is set if the text broke off, so that only its beginning is here.
	Partial bool
	Schemas []*Component
	// MediaTypes holds Swagger 2.0's document-wide "consumes" and "produces".
	MediaTypes map[string][]string

	limits      diag.Limits
	text        *source.Text
	grammar     *grammar
	is31        bool
	components  map[string]*Component // by canonical reference
	pathItems   map[string][]byte     // by the path as written
	members     map[string][]byte     // of the document; nil for one that spans pieces of the text
	inputFaults diag.Warnings
	schemaKinds func() map[*Component][]Kind
	owners      func() map[*Component]string
}

// Kind is a Kubernetes group, version and kind.
type Kind struct {
	Group, Version, Kind string
}

// Endpoint is an operation, with only what is needed to find and call it.
type Endpoint struct {
	Method, Path, ID, Action string
	Kind                     Kind

	derivedID bool
}

// Input is a document to read.
type Input struct {
	Text   []byte
	Name   string // of the file or URL path
	Limits diag.Limits
}

// Read indexes a document, checks all of it but its named schemas, and returns its endpoints in the order written.
func Read(input Input) (*Source, []Endpoint, diag.Warnings, error) {
	s := &Source{Name: input.Name, limits: input.Limits.WithDefaults()}
	text, root, err := source.Read(input.Text, input.Name, input.Limits)
	if err == nil {
		s.text, s.Partial, s.inputFaults = text, text.Partial, text.Faults
		err = s.chooseGrammar(&root)
	}
	if err != nil {
		return nil, nil, nil, err
	}
	s.index(&root)
	s.schemaKinds, s.owners = sync.OnceValue(s.findKinds), sync.OnceValue(s.findOwners)

	endpoints, faults := s.survey(&root)
	s.Title, s.APIVersion = root.Get("info").Get("title").Text(), root.Get("info").Get("version").Text()
	s.MediaTypes = map[string][]string{}
	for _, field := range []string{"consumes", "produces"} {
		if list := root.Get(field); list != nil {
			for mediaType := range new(jsontree.Parser).Unfold(list).All {
				s.MediaTypes[field] = append(s.MediaTypes[field], mediaType.Text())
			}
		}
	}
	return s, endpoints, slices.Concat(s.inputFaults, faults), nil
}

// IsV3 reports whether the document is OpenAPI 3, not Swagger 2.
func (s *Source) IsV3() bool {
	return s.grammar.v3
}

// Schema returns the mended schema at a canonical reference, or nil.
func (s *Source) Schema(ref string) *jsontree.Node {
	w := s.newWalker(reading)
	if w.locate(ref) == nil {
		return nil
	}
	return w.target(ref, s.grammar.schema)
}

// Operation returns a mended operation, and the mended parameters of its path.
// Only references to schemas are left in them.
func (s *Source) Operation(method, path string) (operation, shared *jsontree.Node) {
	w := s.newWalker(inlining)
	w.muted = true
	paths := jsontree.NewObject(w.parser.Parse(s.pathItems[path]).Named(path))
	w.moveTo("#/paths")
	w.visit(&paths, s.grammar.paths)
	item := &paths.Children[0]
	return item.Get(strings.ToLower(method)), item.Get("parameters")
}

func (s *Source) note(code diag.Code, action diag.Action, pointer, format string, args ...any) {
	s.inputFaults = append(s.inputFaults, diag.Warning{
		Code: code, Action: action, Source: s.Name, Pointer: pointer,
		Message: fmt.Sprintf(format, args...), Remedy: code.Remedy(),
	})
}

func (s *Source) chooseGrammar(root *jsontree.Node) error {
	if !root.Is(jsontree.Object) {
		return errors.New("it is not an object of keys and values")
	}
	swagger, openAPI := root.Get("swagger"), root.Get("openapi")
	switch {
	case strings.HasPrefix(scalarText(openAPI), "3"):
		s.Version = scalarText(openAPI)
	case strings.HasPrefix(scalarText(swagger), "2"):
		s.Version = "2.0"
	case root.Get("swaggerVersion") != nil:
		return errors.New("it is Swagger 1; only Swagger 2.0 and OpenAPI 3 can be read")
	case !hasAPIContent(root) && len(s.inputFaults) > 0:
		return errors.New(s.inputFaults[len(s.inputFaults)-1].Message)
	case !hasAPIContent(root):
		return errors.New(`it has no "swagger" or "openapi" version, and no paths or schemas`)
	default:
		s.Version = s.guessVersion(root, swagger != nil, openAPI != nil)
		s.note(diag.InvalidField, diag.Repaired, "", `there is no usable "swagger" or "openapi" version; it is read as %s`, s.Version)
	}
	s.grammar = swagger2()
	if s.Version[0] == '3' {
		s.grammar = openAPI3()
		s.is31 = strings.HasPrefix(s.Version, "3.") && !strings.HasPrefix(s.Version, "3.0")
	}
	return nil
}

func scalarText(n *jsontree.Node) string {
	if n.Is(jsontree.Number) {
		return string(n.Raw)
	}
	return strings.TrimSpace(n.Text())
}

func hasAPIContent(root *jsontree.Node) bool {
	for item := range root.Get("paths").All {
		if strings.HasPrefix(string(item.Name), "/") {
			return true
		}
	}
	return root.Get("definitions").Len() > 0 || root.Get("components").Get("schemas").Len() > 0
}

func (s *Source) guessVersion(root *jsontree.Node, saysSwagger, saysOpenAPI bool) string {
	switch {
	case root.Get("components") != nil:
		return "3.0.0"
	case root.Get("definitions") != nil || saysSwagger:
		return "2.0"
	case saysOpenAPI || bytes.Contains(s.text.JSON, []byte(`"content"`)):
		return "3.0.0"
	}
	return "2.0"
}
